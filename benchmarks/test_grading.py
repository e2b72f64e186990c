"""Whole processes, from a cold start to the report."""

import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from acinar.inference.embedded import EmbeddedEngine
from acinar.inference.model import find_model
from acinar.slides.levels import shrunk

from tests.support import results_in

# Through a small parent, because a child's peak starts from what its parent held.
WITH_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def command(*arguments):
    return [Path(sys.executable).with_name("acinar"), *arguments]


def time_command(benchmark, *arguments, rounds=5):
    benchmark.pedantic(subprocess.run, (command(*arguments),), {"check": True, "capture_output": True}, rounds=rounds)
    return benchmark.stats["median"]


def time_and_memory(benchmark, slides, out, rounds):
    arguments = [sys.executable, "-c", WITH_PEAK, *command("grade", slides, "--migration", "slide", "--out", out)]
    peak_mib = float(benchmark.pedantic(subprocess.check_output, (arguments,), rounds=rounds))
    tissue_mm2 = sum(result["tissue_mm2"] for result in results_in(out))
    benchmark.extra_info.update(peak_mib=round(peak_mib), tissue_mm2=round(tissue_mm2, 1))
    print(benchmark.extra_info)
    assert peak_mib < 1024


def test_help(benchmark):
    time_command(benchmark, "--help")


@pytest.mark.parametrize("form", ["clean", "scanned-at-40x", "jpeg2000", "base-level-only"])
def test_one_biopsy(form, benchmark, make_slides, tmp_path):
    time_command(benchmark, "grade", make_slides("forms") / form, "--migration", "slide", "--out", tmp_path)


def test_one_biopsy_from_python(benchmark, grader, make_slides, tmp_path):
    """With the model already loaded."""
    benchmark.pedantic(grader.grade, (make_slides("forms") / "clean", tmp_path), rounds=5, warmup_rounds=1)


def test_a_thousand_small_slides(benchmark, shared_data, tmp_path):
    fragments = sorted((shared_data / "panda-fragments").glob("*.tiff"))
    (tmp_path / "slides").mkdir()
    for number in range(1000):
        shutil.copy(fragments[number % len(fragments)], tmp_path / f"slides/{number}.tiff")
    time_and_memory(benchmark, tmp_path / "slides", tmp_path / "out", rounds=1)


def test_solid_tissue(benchmark, shared_data, tmp_path):
    """A square of 7 mm, filled with real fields from another source."""
    fields = [cv2.imread(str(path))[:1024, :1024, ::-1] for path in sorted((shared_data / "rings/images").iterdir())]
    rgb = np.vstack([np.hstack([fields[(3 * y + x) % len(fields)] for x in range(15)]) for y in range(15)])
    with tifffile.TiffWriter(tmp_path / "slide.tiff") as file:
        for step in (1, 4, 16):
            scale = {"resolution": (1e4 / 0.47 / step,) * 2, "resolutionunit": "CENTIMETER", "metadata": None}
            file.write(shrunk(rgb, step), tile=(256, 256), compression="jpeg", subfiletype=int(step > 1), **scale)
    time_and_memory(benchmark, tmp_path / "slide.tiff", tmp_path / "out", rounds=3)


@pytest.mark.parametrize("copies", [42, 420])
def test_ten_times_the_tissue(copies, benchmark, tiled_slide, tmp_path):
    time_and_memory(benchmark, tiled_slide(copies) / "dicom", tmp_path, rounds=3 if copies < 100 else 1)


def test_network_alone(benchmark):
    """One core on one block: the limit that reading, margins and reports are measured against."""
    model = find_model()
    block = model.probe().repeat(4, axis=1).repeat(4, axis=2)
    benchmark(EmbeddedEngine(model).infer, block)
    print(f"{block[..., 0].size * (model.manifest.mpp / 1000) ** 2 / benchmark.stats['median']:.1f} mm² a core-second")
