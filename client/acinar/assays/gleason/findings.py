"""Putting together what a scan says about a slide."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import shapely

from acinar.assays.gleason.decide import Foci, Tumour, find_tumour, pattern_areas
from acinar.assays.gleason.pieces import measure_pieces
from acinar.assays.gleason.review import review_flags, with_left_out
from acinar.assays.gleason.vote import Votes, gleason_scores, vote_tiles, weighted_patterns
from acinar.assays.survey import Survey, slide_record
from acinar.core.arrays import Floats, Mask
from acinar.core.patterns import PATTERNS
from acinar.core.result import Focus, Result, Vote, by_pattern, percent_by_pattern
from acinar.core.rules import score
from acinar.imaging.outlines import outlines
from acinar.inference.manifest import Manifest
from acinar.inference.scan import Scan

RegionKind = Literal["pattern_3", "pattern_4", "pattern_5", "left_out", "unfit"]
_PATTERN_KINDS: tuple[RegionKind, ...] = ("pattern_3", "pattern_4", "pattern_5")


@dataclass(frozen=True)
class Findings:
    result: Result
    regions: dict[RegionKind, list[shapely.Polygon]]  # in pixels of the largest level
    survey: Survey | None = None
    votes: Votes | None = None


def votes_of(scan: Scan, manifest: Manifest, vote: Vote) -> Votes:
    scores = weighted_patterns(gleason_scores(scan.window_scores, manifest.classes), manifest.decision.pattern_weights)
    window_tiles = manifest.window_px // manifest.stride_px
    return vote_tiles(scores, scan.window_share, window_tiles, vote, manifest.decision.tile_score)


def interpret(survey: Survey, manifest: Manifest, blank: Result) -> Findings:
    """Fills in `blank`, a not_graded result that holds the source and the settings."""
    scan, quality = survey.scan, survey.quality
    tissue_mm2 = round(quality.fit_mm2 + quality.unfit_mm2, 4)
    measured = {
        "slide": slide_record(survey.slide),
        "quality": quality,
        "colour": survey.colour,
        "tissue_mm2": tissue_mm2,
    }
    regions: dict[RegionKind, list[shapely.Polygon]] = {"unfit": regions_of(survey, scan.quality.unfit)}
    if survey.refusal:
        return Findings(blank.model_copy(update=measured | {"reason": survey.refusal}), regions, survey)

    rules, fit_mm2 = (blank.specimen, blank.guideline), scan.fit_mm2
    votes = votes_of(scan, manifest, blank.vote)
    tumour = find_tumour(votes, fit_mm2, manifest.decision)
    areas_mm2 = pattern_areas(tumour.patterns, fit_mm2)
    given = score(areas_mm2, *rules)
    foci = _foci(votes, tumour, scan.tile_um / survey.slide.mpp)
    on_cells = survey.on_cells(tumour.patterns.astype(np.uint8)), survey.on_cells(scan.quality.unfit)
    graded = given.model_dump() | {
        "status": "graded",
        "cancer_probability": round(tumour.cancer_probability, 4),
        "pattern_percent": percent_by_pattern(areas_mm2),
        "pattern_mm2": by_pattern(areas_mm2, 4),
        "tumour_percent": round(min(100 * sum(areas_mm2.values()) / tissue_mm2, 100), 2),
        "with_left_out_foci": None if all(focus.counted for focus in foci) else with_left_out(votes, fit_mm2, *rules),
        "foci": foci,
        "pieces": measure_pieces(survey.overview, *on_cells, survey.slide.mpp, *rules),
        "review_flags": review_flags(survey, votes, tumour, manifest, *rules),
    }
    for kind, pattern in zip(_PATTERN_KINDS, PATTERNS, strict=True):
        regions[kind] = regions_of(survey, tumour.patterns == pattern)
    regions["left_out"] = regions_of(survey, (tumour.cancer_foci.numbers > 0) & (tumour.patterns != votes.pattern))
    return Findings(blank.model_copy(update=measured | graded), regions, survey, votes)


def regions_of(survey: Survey, tiles: Mask) -> list[shapely.Polygon]:
    if not tiles.any():
        return []
    cells = survey.on_cells(tiles) & (survey.overview.tissue_levels >= 128)
    return outlines(cells, survey.overview.cell_um / survey.slide.mpp)


def _foci(votes: Votes, tumour: Tumour, tile_px: float) -> tuple[Focus, ...]:
    """Every cancer focus, and the foci of patterns that did not count; the most suspicious first."""

    def described(kind: Literal["cancer", "pattern"], foci: Foci, scores: Floats) -> list[Focus]:
        tiles = np.argwhere(foci.numbers > 0)
        tiles = tiles[np.argsort(-scores[tuple(tiles.T)], kind="stable")]
        numbers, peaks = np.unique(foci.numbers[tuple(tiles.T)], return_index=True)
        return [
            Focus(
                kind=kind,
                pattern=PATTERNS[votes.pattern[row, column] - 3],
                x=round((column + 0.5) * tile_px),
                y=round((row + 0.5) * tile_px),
                area_mm2=round(float(foci.area_mm2[number]), 4),
                peak_score=round(float(scores[row, column]), 3),
                counted=bool(foci.counted[number]),
            )
            for number, (row, column) in zip(numbers, tiles[peaks].tolist(), strict=True)
            if kind == "cancer" or not foci.counted[number]
        ]

    found = described("cancer", tumour.cancer_foci, votes.cancer_score)
    for pattern, foci in tumour.pattern_foci.items():
        found += described("pattern", foci, votes.scores[..., pattern - 2])
    return tuple(sorted(found, key=lambda focus: (not focus.counted, -focus.peak_score, focus.y, focus.x)))
