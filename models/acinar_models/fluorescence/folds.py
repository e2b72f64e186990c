"""Folds that never divide a patient, chosen as the paper does: the best balanced of 1,000 random deals."""

from collections.abc import Mapping

import numpy as np
from acinar.core.arrays import Integers
from acinar.core.errors import InputError

DEALS = 1000


def balanced_folds(
    counts: Mapping[str, Integers], fold_count: int, seed: int, given: Mapping[str, int] | None = None
) -> dict[str, int]:
    """`counts` holds each patient's crops by class. Balance is each fold's share of each class; `given` folds stay."""
    given = {patient: fold for patient, fold in (given or {}).items() if patient in counts}
    numbers = sorted(set(given.values())) if len(set(given.values())) > 1 else list(range(fold_count))
    if len(numbers) < 2 or len(counts) < len(numbers):
        raise InputError(f"{len(counts)} patients cannot be split into {len(numbers)} folds. Choose other --folds.")
    patients, random = sorted(counts), np.random.default_rng(seed)
    shares = np.array([counts[patient] for patient in patients], float)
    shares /= np.maximum(shares.sum(axis=0), 1)
    free = np.array([given.get(patient) not in numbers for patient in patients])
    deals = np.tile([numbers.index(given[p]) if given.get(p) in numbers else 0 for p in patients], (DEALS, 1))
    deals[:, free] = random.permuted(np.tile(np.arange(free.sum()) % len(numbers), (DEALS, 1)), axis=1)
    imbalance = [(np.eye(len(numbers))[deal].T @ shares).var(axis=0).sum() for deal in deals]
    return {patient: numbers[index] for patient, index in zip(patients, deals[np.argmin(imbalance)], strict=True)}
