"""The shapes of the pixels that a scan sends to a model."""

from dataclasses import dataclass

from acinar.inference.blocks import MAX_BLOCK_SIDE_PX
from acinar.inference.manifest import Manifest
from acinar.inference.scan import WINDOW_BATCH

Shape = tuple[int, int, int, int]  # n, y, x, 3
_USUAL_BLOCK_SIDE_PX = 768
_REQUESTS_IN_A_BATCH = 4  # that a server may join, when their shapes are equal


@dataclass(frozen=True)
class InputShapes:
    smallest: Shape
    usual: Shape
    largest: Shape


def input_shapes(manifest: Manifest, *, batched: bool = True) -> InputShapes:
    """`batched` is false for a graph that was exported without a batch axis."""
    if dense := manifest.dense:
        usual_px = _USUAL_BLOCK_SIDE_PX // dense.grid_px * dense.grid_px
        largest_px = max(MAX_BLOCK_SIDE_PX, dense.grid_px + 2 * dense.context_px, manifest.window_px)
        sides_px, count = (dense.grid_px, max(usual_px, dense.grid_px), largest_px), 1
    else:
        sides_px, count = (manifest.window_px,) * 3, WINDOW_BATCH
    counts = (1, count, count * _REQUESTS_IN_A_BATCH) if batched else (1, 1, 1)
    return InputShapes(*((n, side_px, side_px, 3) for n, side_px in zip(counts, sides_px, strict=True)))
