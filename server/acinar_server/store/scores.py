"""A slide's cancer score on the tile grid, from which the heat map is drawn."""

import io
from pathlib import Path

import numpy as np
from acinar.assays.gleason.findings import Findings
from acinar.core.arrays import Floats


def packed_scores(findings: Findings) -> bytes | None:
    if not (findings.survey and findings.votes):
        return None
    scan, packed = findings.survey.scan, io.BytesIO()
    levels = (255 * findings.votes.cancer_score.clip(0, 1) * (scan.fit_mm2 > 0)).round().astype(np.uint8)
    np.savez_compressed(packed, format_version=1, levels=levels, tile_px=scan.tile_um / findings.survey.slide.mpp)
    return packed.getvalue()


def read_scores(path: Path) -> tuple[Floats, float]:
    """Scores from 0 to 1, and a tile's side in pixels of the largest level."""
    with np.load(path) as stored:
        return stored["levels"] / 255, float(stored["tile_px"])
