"""Figures from a table of areas or counts, [true class, given class]. A further column holds what got no class."""

from collections.abc import Sequence

import numpy as np
from acinar.core.arrays import Floats, Integers

from acinar_validation.metrics.agreement import mean_of
from acinar_validation.metrics.detection import dice

AGGC22_CLASSES = ("stroma", "normal", "pattern 3", "pattern 4", "pattern 5")
_AGGC22_WEIGHTS = (0.125, 0.125, 0.25, 0.25, 0.25)


def class_dice(table: Floats, classes: Sequence[int]) -> float | None:
    """With `classes` taken as one."""
    chosen = list(classes)
    return dice(table[chosen][:, chosen].sum(), table[chosen].sum(), table[:, chosen].sum())


def class_jaccard(table: Floats, classes: Sequence[int]) -> float | None:
    overlap = class_dice(table, classes)
    return None if overlap is None else overlap / (2 - overlap)


def macro_f1(table: Floats) -> float | None:
    """The mean over the classes that the truth holds."""
    return mean_of(class_dice(table, [index]) for index in np.flatnonzero(table.sum(axis=1)).tolist())


def aggc22(table: Floats) -> float | None:
    """The challenge's score, from one table pooled over all images."""
    scores = np.array([class_dice(table, [index]) for index in range(len(AGGC22_CLASSES))], float)
    return None if np.isnan(scores).any() else float(scores @ _AGGC22_WEIGHTS)


def by_majority_area(areas: Floats) -> Integers:
    """Huo et al.: from [annotation, given class] areas, the class that covers most of each annotation."""
    classed = areas[:, :-1]
    return np.asarray(np.where(classed.any(axis=1), classed.argmax(axis=1), classed.shape[1]))
