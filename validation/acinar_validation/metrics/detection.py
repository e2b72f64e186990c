"""Yes-or-no calls against the truth."""

import numpy as np
from acinar.core.arrays import Floats, Mask
from sklearn.metrics import roc_auc_score


def sensitivity(truth: Mask, called: Mask) -> float | None:
    return float(called[truth].mean()) if truth.any() else None


def specificity(truth: Mask, called: Mask) -> float | None:
    return sensitivity(~truth, ~called)


def f1(truth: Mask, called: Mask) -> float | None:
    total = np.count_nonzero(truth) + np.count_nonzero(called)
    return 2 * np.count_nonzero(truth & called) / total if total else None


def roc_auc(truth: Mask, score: Floats) -> float | None:
    return float(roc_auc_score(truth, score)) if truth.any() and not truth.all() else None
