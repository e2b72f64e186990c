"""How well probabilities rank cases, and whether they mean what they say."""

from dataclasses import dataclass

import numpy as np
from acinar.core.arrays import Floats, Mask

CALIBRATION_BINS = 10


@dataclass(frozen=True)
class Curves:
    """Each is a list of (x, y)."""

    roc: list[tuple[float, float]]  # 1 - specificity, sensitivity
    precision_recall: list[tuple[float, float]]  # recall, precision
    calibration: list[tuple[float, float]]  # mean probability, share that was positive


def curves(truth: Mask, probability: Floats) -> Curves | None:
    # Imported here: scikit-learn takes a second to load, and tables without probabilities do not need it.
    from sklearn.calibration import calibration_curve
    from sklearn.metrics import precision_recall_curve, roc_curve

    if truth.all() or not truth.any():
        return None
    false_share, true_share, _ = roc_curve(truth, probability)
    precision, recall, _ = precision_recall_curve(truth, probability, drop_intermediate=True)
    observed, predicted = calibration_curve(truth, probability, n_bins=CALIBRATION_BINS)
    pairs = (false_share, true_share), (recall, precision), (predicted, observed)
    return Curves(*(list(zip(x.tolist(), y.tolist(), strict=True)) for x, y in pairs))


def average_precision(truth: Mask, probability: Floats) -> float | None:
    """The mean, over positive cases, of the precision at each one's probability."""
    if not truth.any():
        return None
    positive = np.sort(probability[truth])
    true_calls, calls = (len(among) - np.searchsorted(among, positive) for among in (positive, np.sort(probability)))
    return float(np.mean(true_calls / calls))


def brier(truth: Mask, probability: Floats) -> float | None:
    return float(np.mean((probability - truth) ** 2)) if len(truth) else None


def calibration_error(truth: Mask, probability: Floats) -> float | None:
    """The gap between probability and outcome in the bins of the calibration curve, weighted by their cases."""
    bins = np.searchsorted(np.linspace(0, 1, CALIBRATION_BINS + 1)[1:-1], probability)
    return float(np.abs(np.bincount(bins, probability - truth)).sum() / len(truth)) if len(truth) else None
