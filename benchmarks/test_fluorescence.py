"""A 2 mm core at the paper's 0.52 µm per pixel, full of tissue."""

import cv2
import numpy as np
import pytest
from acinar.analysers.fluorescence import FluorescenceAnalyser
from acinar.assays.fluorescence.intake import take_in
from acinar.assays.fluorescence.measuring import measure
from acinar.slides.channel_names import Choice
from acinar.slides.channel_opening import open_channels
from acinar_models.fluorescence.conversion import synthetic_channels

from benchmarks.test_grading import time_command
from tests.fluorescence.images import write_ome

SIDE_PX = 3846


@pytest.fixture(scope="module")
def core(shared_data, tmp_path_factory):
    fields = [cv2.imread(str(path))[..., ::-1] for path in sorted((shared_data / "rings/images").iterdir())[:9]]
    rgb = np.vstack([np.hstack(fields[row : row + 3]) for row in (0, 3, 6)])[:SIDE_PX, :SIDE_PX].copy()
    disc = cv2.circle(np.zeros((SIDE_PX, SIDE_PX), np.uint8), (SIDE_PX // 2,) * 2, SIDE_PX // 2, 1, -1)
    channels = [(channel / channel.max() * 3900 * disc + 100).astype(np.uint16) for channel in synthetic_channels(rgb)]
    return write_ome(tmp_path_factory.mktemp("core") / "core.ome.tif", channels, ["DRAQ5", "Eosin"], 0.52)


def test_reading_preprocessing_and_all_four_models(benchmark, core):
    analyser = FluorescenceAnalyser()
    manifest, engine = analyser.models["fluorescence"].manifest, analyser.engines["fluorescence"]

    def run():
        with open_channels(core, Choice()) as channels:
            return measure(take_in(channels, manifest.mpp, manifest.window_px), manifest, engine.infer, engine.threads)

    assert len(benchmark.pedantic(run, rounds=3).crops) > 52


def test_whole_command(benchmark, core, tmp_path):
    time_command(benchmark, "fluorescence", core, "--out", tmp_path, rounds=3)
