"""Agreement between two sets of ordinal grades."""

import numpy as np
from acinar.core.arrays import Integers

GRADE_GROUPS = 6  # benign and groups 1 to 5


def confusion(reference: Integers, prediction: Integers, levels: int) -> Integers:
    """[reference, prediction] counts over the whole scale, including grades that nobody gave."""
    return np.bincount(np.asarray(reference) * levels + prediction, minlength=levels**2).reshape(levels, levels)


def quadratic_kappa(reference: Integers, prediction: Integers, levels: int = GRADE_GROUPS) -> float | None:
    observed = confusion(reference, prediction, levels)
    penalty = np.subtract.outer(np.arange(levels), np.arange(levels)) ** 2
    by_chance = (penalty * np.outer(observed.sum(axis=1), observed.sum(axis=0))).sum()
    return float(1 - (penalty * observed).sum() * observed.sum() / by_chance) if by_chance else None
