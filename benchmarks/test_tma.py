"""Tissue microarrays: the speed of features, and de-arraying on real slides."""

import time

import cv2
import numpy as np
import simplejpeg
import tifffile
from acinar.analysers.tma import ArrayAnalyser, ArrayOptions

from tests.tma.arrays import counts_on_real_slide

PITCH_PX, TILE_PX = 1280, 256


def write_array(path, tissue):
    """10 × 10 cores of 2 mm, as a JPEG pyramid from 2 µm/px."""
    y, x = np.mgrid[:PITCH_PX, :PITCH_PX] - PITCH_PX / 2
    cell = np.tile(tissue, (5, 3, 1))[:PITCH_PX, :PITCH_PX].copy()
    cell[np.hypot(x, y) > 500] = 243
    starts = range(0, PITCH_PX, TILE_PX)
    tiles = [
        [simplejpeg.encode_jpeg(cell[y : y + TILE_PX, x : x + TILE_PX].copy(), 85, "RGB", "420") for x in starts]
        for y in starts
    ]
    common = {"tile": (TILE_PX, TILE_PX), "compression": "jpeg", "photometric": "rgb", "metadata": None}
    with tifffile.TiffWriter(path) as file:
        every_tile = (tile for row in tiles * 10 for tile in row * 10)
        scale = {"resolution": (5000, 5000), "resolutionunit": "centimeter"}
        file.write(every_tile, shape=(10 * PITCH_PX, 10 * PITCH_PX, 3), dtype="uint8", subifds=1, **scale, **common)
        small = cv2.resize(cell, None, fx=1 / 4, fy=1 / 4, interpolation=cv2.INTER_AREA)
        file.write(np.tile(small, (10, 10, 1)), subfiletype=1, **common)


def test_all_features_of_100_cores(benchmark, drawn, tmp_path):
    """From the file to the report, de-arraying included."""
    write_array(tmp_path / "array.tif", drawn[250:520, 500:1000])
    with ArrayAnalyser(options=ArrayOptions(features=True)) as analyser:
        started_s = time.process_time()
        result = benchmark.pedantic(analyser.analyse, (tmp_path / "array.tif", tmp_path / "out"), rounds=1)
    print(f"\n{result.summary}; {time.process_time() - started_s:.1f} CPU-seconds")
    assert result.headline == "100 cores, 0 missing"
    assert len((tmp_path / "out/features.csv").read_text(encoding="utf-8").splitlines()) == 101


def test_dearraying_real_slides(benchmark, shared_data):
    paths = sorted((shared_data / "tma-slides").glob("*.jpg"))
    counts = benchmark.pedantic(lambda: [counts_on_real_slide(path) for path in paths], rounds=1)
    names = [path.stem for path in paths]
    for name, (matched, true, found) in zip([*names, "all"], [*counts, np.sum(counts, axis=0)], strict=True):
        print(
            f"\n{name}: {matched} matched, {true} marked, {found} found, F1 {2 * matched / (true + found):.3f}", end=""
        )
    assert len(counts) == 12
