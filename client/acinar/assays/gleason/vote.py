"""Voting overlapping windows into tiles, by mean score or by majority (Huo et al.)."""

from dataclasses import dataclass

import numpy as np

from acinar.core.arrays import Floats, Integers, Mask
from acinar.core.errors import ModelError
from acinar.core.patterns import PATTERNS, canonical_class, pattern_of_class
from acinar.core.result import Vote
from acinar.imaging.grids import sliding_sums
from acinar.inference.manifest import Manifest


@dataclass(frozen=True)
class Votes:
    """Maps over the tile grid."""

    scores: Floats  # [y, x, 4]: mean scores of not cancer and of patterns 3, 4 and 5
    cancer: Mask
    pattern: Integers  # 3 to 5: the pattern that each tile would have as cancer

    @property
    def cancer_score(self) -> Floats:
        return np.asarray(self.scores[..., 1:].sum(axis=2))


def check_classes(manifest: Manifest) -> None:
    """Whatever is no pattern is voted as benign, so a class such as "cribriform" must not slip through as that."""
    benign = {"benign", "stroma", *map(canonical_class, manifest.benign_classes)}
    others = [name for name in manifest.classes if not pattern_of_class(name)]
    if unknown := [name for name in others if canonical_class(name) not in benign]:
        raise ModelError(
            f"The model's class {unknown[0]!r} is neither benign nor one of the Gleason patterns. Name it after its "
            "pattern, or list it under benign_classes in the manifest."
        )
    if len(others) in (0, len(manifest.classes)):
        raise ModelError("To grade, a model needs a benign class and classes for Gleason patterns 3, 4 or 5.")


def gleason_scores(scores: Floats, classes: tuple[str, ...]) -> Floats:
    """Any class list folded into not cancer, 3, 4 and 5."""
    folding = np.array([[pattern_of_class(name) == pattern for pattern in (None, *PATTERNS)] for name in classes])
    return np.asarray(scores @ folding.astype(np.float32))


def weighted_patterns(scores: Floats, weights: tuple[float, float, float]) -> Floats:
    """Shifts the odds among patterns 3, 4 and 5. The score for cancer stays as it is."""
    patterns = scores[..., 1:] * np.array(weights, scores.dtype)
    patterns *= scores[..., 1:].sum(axis=-1, keepdims=True) / np.maximum(patterns.sum(axis=-1, keepdims=True), 1e-12)
    return np.concatenate([scores[..., :1], patterns], axis=-1)


def vote_tiles(window_scores: Floats, window_share: Floats, window_tiles: int, vote: Vote, tile_score: float) -> Votes:
    """Cancer is settled first and the pattern second, so that votes split between patterns cannot hide a cancer."""

    def over_windows(values: Floats) -> Floats:
        return sliding_sums(values, window_tiles, padded=False)

    # A window that is mostly glass has seen little, and counts for little.
    weight = over_windows(window_share)
    scores = over_windows(window_scores * window_share[..., None]) / np.maximum(weight, 1e-12)[..., None]
    cancer_score = scores[..., 1:].sum(axis=2)
    cancer, pattern_support = cancer_score >= tile_score, scores[..., 1:]
    if vote == "majority":
        voters = window_share > 0
        says_cancer = voters & (window_scores[..., 1:].sum(axis=2) >= tile_score)
        lead = over_windows(2 * says_cancer.astype(int) - voters)
        cancer = np.where(lead == 0, cancer, lead > 0)  # the mean score breaks ties
        ballots = (window_scores[..., 1:].argmax(axis=2)[..., None] == np.arange(3)) & says_cancer[..., None]
        pattern_support = over_windows(ballots.astype(int)) + scores[..., 1:] / 2
    return Votes(scores, cancer & (weight > 0), pattern_support.argmax(axis=2) + 3)
