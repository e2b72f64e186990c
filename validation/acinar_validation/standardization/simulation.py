"""A slide as it would have been under another condition. Tiles are made when read, so any size of slide will do."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from acinar.core.arrays import Rgb
from acinar.core.geometry import Box
from acinar.imaging.tissue import OVERVIEW_MPP
from acinar.slides.levels import Level, TiledLevel, shrunk
from acinar.slides.slide import Slide

from acinar_validation.standardization.effects import EFFECTS, Effect, Factor

_TILE_PX = Box(0, 0, 512, 512)
_JPEG_BLOCK_PX = 16
_CACHED_TILES = 128


@dataclass(frozen=True)
class _ComputedLevel:
    downsample: float
    compute: Callable[[Box, int], Rgb]

    def read(self, box_px: Box, shrink: int) -> Rgb:
        return self.compute(box_px, shrink)


def simulate(
    slide: Slide, factor: Factor, value: float, seed: Sequence[int] = (0,), effects: Mapping[Factor, Effect] = EFFECTS
) -> Slide:
    """Positions in µm stay as they are. Sampling finer than the slide's own leaves it unchanged."""
    mpp = max(value, slide.mpp) if factor == "sampling" else slide.mpp
    planes = [_levels(slide.at_plane(plane), mpp, effects[factor], value, seed) for plane in range(len(slide.planes))]
    return replace(slide, extent_px=slide.extent_at(mpp), mpp=mpp, planes=planes, close=lambda: None)


def _levels(slide: Slide, mpp: float, effect: Effect, value: float, seed: Sequence[int]) -> list[Level]:
    # Whole JPEG blocks, so that the blocks of all tiles lie on one grid.
    margin_px = _JPEG_BLOCK_PX * math.ceil(effect.reach_um(value) / mpp / _JPEG_BLOCK_PX)

    @lru_cache(_CACHED_TILES)
    def read_tile(column: int, row: int, shrink: int) -> Rgb:
        tile_px = _TILE_PX.moved(column * _TILE_PX.width, row * _TILE_PX.height)
        seen_px = tile_px.grown(margin_px)
        rgb = effect.apply(slide.read(seen_px, mpp), mpp, value, np.random.default_rng([*seed, column, row]))
        return shrunk(rgb[tile_px.relative_to(seen_px).slices], shrink)

    def read_overview(box_px: Box, shrink: int) -> Rgb:
        # Blur and noise average out at this scale, so glass need not be simulated at full size.
        rgb = slide.read(box_px, OVERVIEW_MPP * shrink)
        return effect.apply(rgb, OVERVIEW_MPP, value, np.random.default_rng(seed)) if effect.changes_colour else rgb

    return [
        TiledLevel(slide.extent_at(mpp), _TILE_PX, read_tile, 1.0),
        _ComputedLevel(OVERVIEW_MPP / mpp, read_overview),
    ]
