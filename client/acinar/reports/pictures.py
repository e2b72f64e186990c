"""The pictures of a report."""

import base64
import io
import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import shapely
import simplejpeg
from PIL import Image, ImageCms

from acinar.assays.gleason.vote import Votes
from acinar.assays.survey import Survey
from acinar.core.arrays import Floats, Rgb
from acinar.core.geometry import Box
from acinar.imaging.tissue import OVERVIEW_MPP
from acinar.slides.slide import Slide

MAP_SIDE_PX = 2000
FIELD_COUNT = 6
FIELD_UM = 300
FIELD_MPP = 0.5
_FIELD_SPACING_UM = 370


@dataclass(frozen=True)
class SlideMap:
    """The tissue's part of the slide, turned to lie flat if it is tall."""

    url: str
    width_px: int
    height_px: int
    mpp: float
    turned: bool
    box_px: Box  # at `mpp`, before turning
    slide_mpp: float

    def place(self, points: Floats | tuple[float, float]) -> Floats:
        """From pixels of the slide's largest level to pixels of this picture."""
        x, y = (np.asarray(points) * self.slide_mpp / self.mpp - [self.box_px.left, self.box_px.top]).T
        return np.stack([y, self.box_px.width - x] if self.turned else [x, y], axis=-1).round(1)

    def path(self, polygons: Iterable[shapely.Polygon]) -> str:
        """SVG path data."""
        rings = (
            self.place(shapely.get_coordinates(ring)) for polygon in polygons for ring in shapely.get_rings(polygon)
        )
        return "".join("M" + " ".join(map(str, ring.ravel().tolist())) + "Z" for ring in rings)

    @property
    def scale_bar_mm(self) -> float:
        return max(
            mm for mm in (0.01, 0.1, 0.2, 0.5, 1, 2, 5, 10) if mm * 1000 / self.mpp <= self.width_px / 4 or mm == 0.01
        )


@dataclass(frozen=True)
class Field:
    url: str
    x: int
    y: int
    cancer_score: float
    pattern: int | None  # None where the tile was not voted cancer


def slide_map(survey: Survey) -> SlideMap:
    slide, cell_um = survey.slide, survey.overview.cell_um
    cells = survey.overview.tissue_box_cells.grown(8)
    side_um = max(cells.width, cells.height) * cell_um
    # Powers of two from the overview's resolution, so that the picture comes from a small level.
    mpp = OVERVIEW_MPP * 2 ** max(-2, math.ceil(math.log2(side_um / MAP_SIDE_PX / OVERVIEW_MPP) - 0.4))
    box_px = Box(*(round(edge * cell_um / mpp) for edge in (cells.left, cells.top, cells.right, cells.bottom)))
    box_px &= slide.extent_at(mpp)
    turned = box_px.height > 1.3 * box_px.width
    rgb = np.rot90(slide.read(box_px, mpp), int(turned))
    return SlideMap(picture_url(rgb, slide), rgb.shape[1], rgb.shape[0], mpp, turned, box_px, slide.mpp)


def suspicious_fields(survey: Survey, votes: Votes) -> list[Field]:
    """The best field of each voted pattern, then the highest cancer scores; none close to another."""
    scan, slide = survey.scan, survey.slide
    available = scan.fit_mm2 > 0.6 * scan.fit_mm2.max()
    rankings = [votes.scores[..., p - 2] * (votes.cancer & (votes.pattern == p)) for p in (5, 4, 3)]
    fields: list[Field] = []
    for ranking in [*rankings, *[votes.cancer_score + 1e-9] * FIELD_COUNT]:
        row, column = divmod(int((ranking * available).argmax()), available.shape[1])
        if len(fields) == FIELD_COUNT or not (ranking[row, column] and available[row, column]):
            continue
        near = Box(column, row, column + 1, row + 1).grown(int(_FIELD_SPACING_UM / scan.tile_um))
        available[(near & Box(0, 0, *available.shape[::-1])).slices] = False
        mpp = slide.mpp if slide.mpp > 0.8 * FIELD_MPP else FIELD_MPP
        x_um, y_um = (column + 0.5) * scan.tile_um, (row + 0.5) * scan.tile_um
        box_px = Box(0, 0, 0, 0).moved(round(x_um / mpp), round(y_um / mpp)).grown(round(FIELD_UM / 2 / mpp))
        pattern = int(votes.pattern[row, column]) if votes.cancer[row, column] else None
        url = picture_url(slide.read(box_px, mpp), slide)
        fields.append(
            Field(url, round(x_um / slide.mpp), round(y_um / slide.mpp), votes.cancer_score[row, column], pattern)
        )
    return fields


def picture_url(rgb: Rgb, slide: Slide) -> str:
    """A JPEG data URL, in sRGB if the slide has a usable ICC profile."""
    if slide.icc_profile:
        with suppress(ImageCms.PyCMSError, OSError):  # a broken profile costs true colour, not the report
            profile = ImageCms.ImageCmsProfile(io.BytesIO(slide.icc_profile))
            if "srgb" not in ImageCms.getProfileDescription(profile).lower():
                rgb = np.asarray(
                    ImageCms.profileToProfile(Image.fromarray(rgb), profile, ImageCms.createProfile("sRGB"))
                )
    return "data:image/jpeg;base64," + base64.b64encode(simplejpeg.encode_jpeg(np.ascontiguousarray(rgb), 85)).decode()
