"""Plain and OME TIFF, through tifffile."""

import logging
import math
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from defusedxml import ElementTree

from acinar.core.arrays import Integers, Rgb
from acinar.core.errors import SlideError
from acinar.core.geometry import Box
from acinar.slides import frames, limits
from acinar.slides.levels import ArrayLevel, Level, TiledLevel, shrunk
from acinar.slides.slide import Slide, settle_mpp

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # its warnings name files and quote tags

_UM_PER_TIFF_UNIT = {2: 25_400, 3: 10_000, 4: 1000, 5: 1}
_UM_PER_NAMED_UNIT = {"µm": 1, "μm": 1, "um": 1, "micron": 1, "\\u00B5m": 1, "nm": 1e-3, "mm": 1e3, "cm": 1e4, "m": 1e6}
_SIDE_IMAGES = ("label", "macro", "overview", "thumbnail")


def open_tiff(path: Path, mpp: float | None) -> Slide:
    refuse_if_truncated(path)
    with ExitStack() as on_failure:
        # An OME header may point at other files; a slide is read from its own file alone.
        file = on_failure.enter_context(tifffile.TiffFile(path, _multifile=False))
        file.filehandle.set_lock(True)
        series = _main_series(file)
        base = series.keyframe
        settled_mpp = settle_mpp(stated_spacing_um(file, series), mpp)
        usable = [(level, scale) for level in series.levels if (scale := _downsample(level.keyframe, base))]
        stacks = [[_level(pages, scale) for pages in _planes(level)] for level, scale in usable]
        slide = Slide(
            Box(0, 0, base.imagewidth, base.imagelength),
            settled_mpp,
            list(zip(*stacks, strict=True)),
            "ome-tiff" if file.is_ome else "tiff",
            mpp_given=mpp is not None,
            scanner=" ".join(str(base.tags.valueof(tag, "")) for tag in ("Make", "Model")).strip() or None,
            icc_profile=base.iccprofile,
            close=file.close,
        )
        on_failure.pop_all()
        return slide


def refuse_if_truncated(path: Path) -> None:
    with tifffile.TiffFile(path, _multifile=False) as file:
        ends = {}
        for page in file.pages:
            if page.offset in ends:
                raise SlideError("The file is damaged: its images refer to each other in a circle. Copy it again.")
            ends[page.offset] = np.add(page.dataoffsets, page.databytecounts).max(initial=0)
        if not ends or max(ends.values()) > file.filehandle.size:
            raise SlideError("The file is truncated: it ends before its last tile. Copy or export the slide again.")


def _sizes(series: Any) -> dict[str, int]:
    return dict(zip(series.axes, series.shape, strict=True))


def _main_series(file: tifffile.TiffFile) -> Any:
    scenes = [series for series in file.series if not any(word in series.name.lower() for word in _SIDE_IMAGES)]
    main, *others = sorted(scenes or file.series, key=lambda series: -series.keyframe.size)
    for other in others:
        ratios = [_sizes(main)[axis] / _sizes(other)[axis] for axis in "XY"]
        is_preview = ratios[0] > 1.4 and math.isclose(*ratios, rel_tol=0.1)
        if not is_preview and (math.prod(ratios) < 10 or max(other.keyframe.shape) > 4000):
            raise SlideError("The file holds several separately scanned regions. Export each as a file of its own.")
    return main


def stated_spacing_um(file: tifffile.TiffFile, series: Any) -> tuple[float, float] | None:
    if file.is_ome:
        for pixels in ElementTree.fromstring(str(file.ome_metadata)).findall(".//{*}Pixels"):
            if int(pixels.get("SizeX", 0)) == series.keyframe.imagewidth and pixels.get("PhysicalSizeX"):
                x, y = (
                    float(pixels.get(f"PhysicalSize{axis}", 0))
                    * _UM_PER_NAMED_UNIT.get(pixels.get(f"PhysicalSize{axis}Unit", "µm"), 0)
                    for axis in "XY"
                )
                return x, y
    page = series.keyframe
    imagej_unit = (file.imagej_metadata or {}).get("unit", "")
    unit_um = _UM_PER_NAMED_UNIT.get(imagej_unit) or _UM_PER_TIFF_UNIT.get(page.resolutionunit)
    if not unit_um or "XResolution" not in page.tags or not min(page.resolution) > 0:
        return None
    return unit_um / page.resolution[0], unit_um / page.resolution[1]


def _downsample(page: Any, base: Any) -> float | None:
    """None where the two sides disagree, as when a level is padded to whole tiles."""
    sides = (base.imagewidth, page.imagewidth), (base.imagelength, page.imagelength)
    ratio = max(sides)[0] / max(sides)[1]
    fits = [f for f in (round(ratio), ratio) if all(abs(full / f - side) <= 1 for full, side in sides)]
    may_be_padded = page.is_tiled and page.imagewidth % page.tilewidth == 0 and page.imagelength % page.tilelength == 0
    return float(fits[0]) if fits and not (may_be_padded and math.log2(fits[0]) % 1) else None


def _planes(level: Any) -> list[list[Any]]:
    """For each focal plane, the pages that hold its colours."""
    outer = {axis: size for axis, size in _sizes(level).items() if axis not in "YXS" and size > 1}
    page = level.keyframe
    channels = 1 if page.samplesperpixel > 1 else outer.get("C", 1)
    if (
        channels * page.samplesperpixel not in (3, 4)
        or page.dtype not in (np.uint8, np.uint16)
        or page.photometric == 5
    ):
        raise SlideError("The image is not 8- or 16-bit RGB, so it is no brightfield H&E scan.")
    if set(outer) - {"Z", "C"}:
        raise SlideError("The file holds a stack of images that are not marked as focal planes. Export one of them.")
    limits.refuse_past(limits.MAX_PLANES, outer.get("Z", 1), "the number of focal planes")
    numbers: Integers = np.arange(outer.get("Z", 1) * channels)
    numbers = numbers.reshape(channels, -1).T if list(outer) == ["C", "Z"] else numbers.reshape(-1, channels)
    return [[level.pages[int(number)].aspage() for number in plane] for plane in numbers]


def _level(pages: Sequence[Any], downsample: float) -> Level:
    page = pages[0]
    extent_px = Box(0, 0, page.imagewidth, page.imagelength)
    if not page.is_tiled:
        limits.refuse_past(limits.MAX_UNTILED_PX, extent_px.area, "the number of untiled pixels")
        layers = [layer for part in pages for layer in part.asarray(squeeze=False)[:, 0]]
        return ArrayLevel(_as_rgb(layers, page), downsample)
    tile_px = Box(0, 0, page.tilewidth, page.tilelength)
    across, down = math.ceil(extent_px.width / tile_px.width), math.ceil(extent_px.height / tile_px.height)
    limits.refuse_past(limits.MAX_TILE_PX, tile_px.area, "the number of pixels in a tile")
    limits.refuse_past(limits.MAX_TILES, across * down, "the number of tiles in a level")
    if len(page.dataoffsets) < across * down * page.shaped[0]:
        raise SlideError("The file has fewer tiles than its size calls for. Copy or export the slide again.")
    is_jpeg = page.compression == tifffile.COMPRESSION.JPEG and page.shaped[-1] == 3 and page.bitspersample == 8
    decode = _jpeg_decoder(page) if is_jpeg else None

    def read_tile(column: int, row: int, shrink: int) -> Rgb | None:
        index = row * across + column
        if not page.databytecounts[index]:
            return None
        if decode:
            return decode(_jpeg_frame(page, index), shrink)
        layers = [
            part.decode(_segment(part, segment), segment, jpegtables=part.jpegtables)[0][0]
            for part in pages
            for segment in range(index, len(part.dataoffsets), across * down)
        ]
        return shrunk(_as_rgb(layers, page), shrink)

    return TiledLevel(extent_px, tile_px, read_tile, downsample)


def _jpeg_decoder(page: Any) -> frames.Decode | None:
    scanned = np.flatnonzero(page.databytecounts)
    if not len(scanned):
        return None
    samples = [_jpeg_frame(page, scanned[index]) for index in frames.probe_indices(len(scanned))]
    return frames.jpeg_decoder(samples, page.photometric == tifffile.PHOTOMETRIC.YCBCR)


def _jpeg_frame(page: Any, index: int) -> bytes:
    segment = _segment(page, index)
    return bytes(page.jpegtables[:-2] + segment[2:]) if page.jpegtables else segment


def _segment(page: Any, index: int) -> bytes:
    handle = page.parent.filehandle
    with handle.lock:
        handle.seek(page.dataoffsets[index])
        return bytes(handle.read(page.databytecounts[index]))


def _as_rgb(layers: Sequence[Integers], page: Any) -> Rgb:
    samples = layers[0] if len(layers) == 1 else np.concatenate(layers, axis=2)
    if samples.dtype != np.uint8:
        samples = (samples >> (page.bitspersample - 8)).astype(np.uint8)
    if page.extrasamples and page.extrasamples[0] != tifffile.EXTRASAMPLE.UNSPECIFIED:
        return np.where(samples[..., 3:4] < 128, np.uint8(255), samples[..., :3])
    return np.ascontiguousarray(samples[..., :3])
