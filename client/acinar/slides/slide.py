"""The one interface to a slide: a region at a resolution in µm per pixel."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np

from acinar.core.arrays import Rgb
from acinar.core.errors import AcinarError, SlideError
from acinar.core.geometry import Box, area_mm2
from acinar.slides import limits
from acinar.slides.levels import ArrayLevel, Level

# A level may be this much coarser than asked for: scanners' nominal 0.25 and 0.5 µm/px vary by a few percent.
COARSER_TOLERANCE = 1.05
_MAX_SOURCE_SIDE_PX = 4096


@dataclass(frozen=True)
class Slide:
    """Safe to read from several threads."""

    extent_px: Box  # of the largest level
    mpp: float  # of the largest level
    planes: Sequence[Sequence[Level]]  # a pyramid for each focal plane
    format: str
    mpp_given: bool = False
    scanner: str | None = None
    icc_profile: bytes | None = None
    plane: int = 0
    close: Callable[[], None] = lambda: None

    @classmethod
    def from_array(cls, rgb: Rgb, mpp: float) -> "Slide":
        return cls(Box(0, 0, rgb.shape[1], rgb.shape[0]), mpp, [[ArrayLevel(rgb)]], "memory", mpp_given=True)

    def __post_init__(self) -> None:
        if not self.extent_px.area:
            raise SlideError("The file is damaged: it states an image with no pixels. Copy or export the slide again.")
        side_px = max(self.extent_px.width, self.extent_px.height)
        limits.refuse_past(limits.MAX_SIDE_PX, side_px, "its longer side in pixels")
        limits.refuse_past(limits.MAX_SIDE_MM, side_px * self.mpp / 1000, "its longer side in mm")
        limits.refuse_past(limits.MAX_AREA_MM2, area_mm2(self.extent_px.area, self.mpp), "its scanned area in mm²")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def at_plane(self, plane: int) -> "Slide":
        return replace(self, plane=plane)

    def extent_at(self, mpp: float) -> Box:
        scale = self.mpp / mpp
        return Box(0, 0, math.ceil(self.extent_px.width * scale), math.ceil(self.extent_px.height * scale))

    def read(self, box_px: Box, mpp: float) -> Rgb:
        """`box_px` on a grid of `mpp` that starts at the slide's corner. Unscanned parts are white."""
        levels = self.planes[self.plane]
        fine_enough = [level for level in levels if level.downsample * self.mpp <= mpp * COARSER_TOLERANCE]
        level = max(fine_enough, key=lambda level: level.downsample, default=levels[0])
        ratio = mpp / (level.downsample * self.mpp)
        shrink = 2 ** max(0, math.floor(math.log2(ratio * COARSER_TOLERANCE)))
        parts = list(box_px.split(max(16, int(_MAX_SOURCE_SIDE_PX / ratio))))
        with reading("decoded"):
            if len(parts) == 1:
                return _resampled(level, shrink, ratio / shrink, box_px)
            rgb = np.empty((box_px.height, box_px.width, 3), np.uint8)
            for part in parts:
                rgb[part.relative_to(box_px).slices] = _resampled(level, shrink, ratio / shrink, part)
            return rgb


def _resampled(level: Level, shrink: int, ratio: float, box_px: Box) -> Rgb:
    """Each pixel is sampled at its own place on the slide, so neighbouring reads join without a seam."""
    if abs(ratio - 1) < 1e-9:
        return level.read(box_px, shrink)
    x, y = (box_px.left + 0.5) * ratio - 0.5, (box_px.top + 0.5) * ratio - 0.5
    right, bottom = x + (box_px.width - 1) * ratio, y + (box_px.height - 1) * ratio
    source_px = Box(math.floor(x), math.floor(y), math.floor(right) + 2, math.floor(bottom) + 2)
    return cv2.warpAffine(
        level.read(source_px, shrink),
        np.array([[ratio, 0, x - source_px.left], [0, ratio, y - source_px.top]]),
        (box_px.width, box_px.height),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )


def settle_mpp(stated: tuple[float, float] | None, given: float | None) -> float:
    """The scale to use, from the file's (x, y) spacing in µm and the user's. A scale is never assumed."""
    remedy = "Give the scanner's true µm per pixel with --mpp."
    if stated and min(stated) > 0 and max(stated) / min(stated) > 1.03 and given is None:
        raise SlideError(
            f"The pixels are not square ({stated[0]:.4g} by {stated[1]:.4g} µm), which points to a faulty "
            "conversion. Export the slide again."
        )
    if given is not None:
        return given
    if not stated or not min(stated) > 0:
        raise SlideError(f"The file does not state its pixel spacing. {remedy}")
    mpp = math.sqrt(stated[0] * stated[1])
    if not limits.is_plausible(mpp):
        raise SlideError(f"The file states a pixel spacing of {mpp:.4g} µm, which is no slide scan's. {remedy}")
    return mpp


@contextmanager
def reading(verb: str) -> Iterator[None]:
    """Turns whatever a format library raises into a `SlideError`. Their messages may quote headers, so are left out."""
    try:
        yield
    except AcinarError:
        raise
    except (PermissionError, FileNotFoundError) as error:
        raise SlideError(f"The slide could not be {verb}: {error.strerror}.") from error
    except Exception as error:
        raise SlideError(
            f"The slide could not be {verb}: the file is damaged, truncated or of an unsupported kind "
            f"({type(error).__name__}). Copy or export it again."
        ) from error
