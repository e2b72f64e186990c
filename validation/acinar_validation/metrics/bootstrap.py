"""Intervals from resampling patients."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from acinar.core.arrays import Integers


@dataclass(frozen=True)
class Estimate:
    value: float | None
    interval: tuple[float, float] | None


def estimate(
    statistic: Callable[[Integers], float | None], patients: Sequence[Hashable], samples: int = 2000, seed: int = 0
) -> Estimate:
    """`statistic` takes row indices. The 95% interval comes from drawing patients, each with all of their rows."""
    rows = np.arange(len(patients))
    if not len(rows) or (value := statistic(rows)) is None:
        return Estimate(None, None)
    _, owners = np.unique(np.asarray(patients), return_inverse=True)
    count, random = owners.max() + 1, np.random.default_rng(seed)
    draws = (np.bincount(random.integers(count, size=count), minlength=count) for _ in range(samples))
    values = [drawn for times in draws if (drawn := statistic(np.repeat(rows, times[owners]))) is not None]
    low, high = np.quantile(values, [0.025, 0.975])
    return Estimate(value, (float(low), float(high)))
