"""Whole processes, from a cold start to the report."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from acinar.inference.embedded import EmbeddedEngine
from acinar.inference.model import find_model

from tests.support import SHARED, require, results_in

PEER_PYTHON = os.environ.get("ACINAR_PEER_PYTHON")
# The peer tool builds timm's whole network. This cuts it where ours ends, so that both do the same sums.
WITH_OUR_TRUNK = """
import runpy, sys, timm, torch
whole = timm.create_model
def cut(name, num_classes):
    network = whole(name, num_classes=num_classes)
    network.layer4, network.fc = torch.nn.Identity(), torch.nn.Linear(256, num_classes)
    return network
timm.create_model = cut
sys.argv.pop(0)
runpy.run_path(sys.argv[0], run_name="__main__")
"""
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


def test_help(benchmark):
    time_command(benchmark, "--help")


@pytest.mark.parametrize("form", ["clean", "scanned-at-40x", "jpeg2000", "base-level-only"])
def test_one_biopsy(form, benchmark, make_slides, tmp_path):
    time_command(benchmark, "grade", make_slides("forms") / form, "--out", tmp_path)


def test_many_small_slides(benchmark, shared_data, tmp_path):
    time_command(benchmark, "grade", shared_data / "panda-fragments", "--out", tmp_path, rounds=1)


@pytest.mark.parametrize("kind", ["dicom", "slide.tiff"])
@pytest.mark.parametrize("copies", [42, 500])
def test_time_and_memory(copies, kind, benchmark, tiled_slide, tmp_path):
    arguments = [sys.executable, "-c", WITH_PEAK, *command("grade", tiled_slide(copies) / kind, "--out", tmp_path)]
    peak_mib = float(benchmark.pedantic(subprocess.check_output, (arguments,), rounds=3 if copies < 100 else 1))
    benchmark.extra_info.update(peak_mib=round(peak_mib), tissue_mm2=results_in(tmp_path)[0]["tissue_mm2"])
    print(benchmark.extra_info)
    assert peak_mib < 1024


def test_network_alone(benchmark):
    """One core on one block: the limit that reading, margins and reports are measured against."""
    model = find_model()
    block = model.probe().repeat(4, axis=1).repeat(4, axis=2)
    benchmark(EmbeddedEngine(model).infer, block)
    print(f"{block[..., 0].size * (model.manifest.mpp / 1000) ** 2 / benchmark.stats['median']:.1f} mm² a core-second")


@pytest.mark.parametrize("trunk", ["whole", "ours"])
def test_against_wsinfer(trunk, benchmark, tiled_slide, tmp_path):
    """Both read the same TIFF, since WSInfer reads no DICOM."""
    require(PEER_PYTHON, "ACINAR_PEER_PYTHON, the Python of an environment with WSInfer (see docs/figures.md)")
    manifest, slides = find_model().manifest, tmp_path / "slides"
    slides.mkdir()
    (slides / "slide.tiff").symlink_to(tiled_slide(42) / "slide.tiff")
    grid = map(str, (manifest.mpp, manifest.window_px, manifest.stride_px))
    launcher = ["-c", WITH_OUR_TRUNK] if trunk == "ours" else []
    peer_command = [PEER_PYTHON, *launcher, SHARED / "tools/peer_wsinfer.py", slides, manifest.backbone, *grid]
    peer = json.loads(subprocess.check_output(peer_command))
    ours_s = time_command(benchmark, "grade", slides, "--out", tmp_path / "out", rounds=3)
    benchmark.extra_info.update(peer=peer, times_faster=round(peer["seconds"] / ours_s, 1))
    print(benchmark.extra_info)
