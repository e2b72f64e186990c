"""Reasons why a pathologist should look harder at a graded slide."""

from dataclasses import replace

import numpy as np

from acinar.assays.gleason.decide import Tumour, assign_patterns, pattern_areas
from acinar.assays.gleason.vote import Votes
from acinar.assays.survey import Survey
from acinar.core.result import ReviewFlag
from acinar.core.rules import Guideline, Score, Specimen, score
from acinar.inference.manifest import Manifest
from acinar.inference.scan import Scan

UNSURE_ODDS = 4.0  # a call is close from this factor below the threshold's odds to this factor above even odds
PATTERN_NUDGE = 1.5  # a grade is at a boundary if this factor in the odds between neighbouring patterns changes it
_MIN_NOVELTY_SHARE = 0.4


def slide_novelty(scan: Scan) -> float | None:
    """Median distance of the slide's windows from the training tissue, in the network's features."""
    if scan.window_novelty is None:
        return None
    full_enough = scan.window_share >= min(_MIN_NOVELTY_SHARE, scan.window_share.max())
    return float(np.median(scan.window_novelty[full_enough]))


def review_flags(
    survey: Survey,
    votes: Votes,
    tumour: Tumour,
    given: Score,
    with_left_out: Score,
    manifest: Manifest,
    specimen: Specimen,
    guideline: Guideline,
) -> tuple[ReviewFlag, ...]:
    scan, decision, flags = survey.scan, manifest.decision, []
    novelty = slide_novelty(scan)
    if novelty and decision.max_novelty and novelty > decision.max_novelty:
        reason = (
            f"The tissue looks unlike the model's training data (distance {novelty:.1f}, limit "
            f"{decision.max_novelty:.1f}). It may not be prostate, or be prepared differently. "
            "Do not rely on the grade."
        )
        flags.append(ReviewFlag(code="unfamiliar_tissue", reason=reason))

    probability, threshold = tumour.cancer_probability, decision.cancer_probability
    odds, threshold_odds = probability / max(1 - probability, 1e-9), threshold / (1 - threshold)
    if threshold_odds / UNSURE_ODDS < odds < max(threshold_odds, 1) * UNSURE_ODDS:
        reason = (
            f"The cancer probability, {probability:.0%}, makes this a close call; the threshold is {threshold:.0%}."
        )
        flags.append(ReviewFlag(code="cancer_boundary", reason=reason))

    rivals = set()
    for factor in (1 / PATTERN_NUDGE, PATTERN_NUDGE) if given.gleason else ():
        scores = votes.scores * [1, 1 / factor, 1, factor]
        nudged = replace(votes, scores=scores, pattern=scores[..., 1:].argmax(axis=2) + 3)
        patterns, _ = assign_patterns(nudged, tumour.patterns > 0, scan.fit_mm2, decision)
        rivals.add(score(pattern_areas(patterns, scan.fit_mm2), specimen, guideline).grade_group)
    if others := sorted(rivals - {given.grade_group}):
        reason = f"A small shift in the pattern scores would give grade group {' or '.join(map(str, others))}."
        flags.append(ReviewFlag(code="grade_boundary", reason=reason))

    if with_left_out.grade_group > given.grade_group:
        reason = f"Foci too small or too uncertain to count would have given {with_left_out}."
        flags.append(ReviewFlag(code="left_out_foci", reason=reason))
    if (unfit_share := 1 - scan.fit_mm2.sum() / scan.tile_mm2.sum()) > manifest.quality.review_unfit_share:
        reason = f"{unfit_share:.0%} of the tissue was of low quality and was not assessed. It may hold cancer."
        flags.append(ReviewFlag(code="unfit_tissue", reason=reason))
    elif (ink_mm2 := survey.overview.ink_mm2) > manifest.quality.review_ink_share * scan.tile_mm2.sum():
        reason = f"Ink or other foreign matter covers {ink_mm2:.1f} mm². Any tissue beneath it was not assessed."
        flags.append(ReviewFlag(code="unfit_tissue", reason=reason))
    if not decision.calibrated:
        reason = "This model's thresholds and cancer probability are defaults, not fitted on held-out slides."
        flags.append(ReviewFlag(code="uncalibrated", reason=reason))
    return tuple(flags)
