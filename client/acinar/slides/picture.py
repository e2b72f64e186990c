"""PNG and JPEG."""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from acinar.core.arrays import Rgb
from acinar.core.errors import SlideError
from acinar.slides import limits
from acinar.slides.slide import Slide, settle_mpp

UM_PER_INCH = 25_400


def open_picture(path: Path, mpp: float | None) -> Slide:
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(path, formats=["PNG", "JPEG"])
    except Image.DecompressionBombError as error:
        raise SlideError(f"The picture is too large: the limit is {limits.MAX_UNTILED_PX:,} pixels.") from error
    with image:
        limits.refuse_past(limits.MAX_UNTILED_PX, image.width * image.height, "the number of untiled pixels")
        dpi_x, dpi_y = (float(dpi) for dpi in image.info.get("dpi", (0, 0)))
        # Screens and printers stop near 2,400 dpi, so anything less says nothing about a microscope.
        stated = (UM_PER_INCH / dpi_x, UM_PER_INCH / dpi_y) if min(dpi_x, dpi_y) > 2400 else None
        settled_mpp = settle_mpp(stated, mpp)
        slide = Slide.from_array(on_white(image), settled_mpp)
        return replace(slide, format="picture", mpp_given=mpp is not None, icc_profile=image.info.get("icc_profile"))


def on_white(image: Image.Image) -> Rgb:
    """Transparent means unscanned, which must never turn into black tissue."""
    if not image.has_transparency_data:
        return np.asarray(image.convert("RGB"))
    canvas, rgba = Image.new("RGB", image.size, "white"), image.convert("RGBA")
    canvas.paste(rgba, mask=rgba)
    return np.asarray(canvas)
