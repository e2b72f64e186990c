"""Model folders: the shipped one, damaged ones, and a user's own ONNX classifier."""

import json
import shutil

import numpy as np
import onnx
import pytest
from acinar import Grader, Settings
from acinar.core.errors import EngineError, ModelError
from acinar.core.rules import Specimen
from acinar.inference.model import find_model
from acinar.slides.slide import Slide
from acinar_models.shipped import GLEASON
from onnx import parser

# Calls a window pattern 4 when it is bluer than it is red.
OWN_GRAPH = """
<ir_version: 9, opset_import: ["": 17]>
own (float[BATCH, 3, 128, 128] image) => (float[BATCH, 2] scores) <float[3, 2] weights = {0, -30, 0, 0, 0, 30}> {
    colour = ReduceMean<axes = [2, 3], keepdims = 0>(image)
    logits = MatMul(colour, weights)
    scores = Softmax(logits)
}
"""
OWN_MANIFEST = {
    "name": "own", "backbone": "none", "classes": ["Normal", "GP4"], "mpp": 1.0, "window_px": 128, "stride_px": 64,
    "float_input": {"mean": [0, 0, 0], "std": [1, 1, 1]}, "output": "probabilities",
    "files": {"fp32": {"path": "own.onnx"}},
}  # fmt: skip


def own_model(folder, batch="n", **changes):
    folder.mkdir(exist_ok=True)
    onnx.save(parser.parse_model(OWN_GRAPH.replace("BATCH", batch)), folder / "own.onnx")
    (folder / "manifest.json").write_text(json.dumps(OWN_MANIFEST | changes))
    return folder


@pytest.mark.parametrize(("batch", "vote"), [("n", "mean"), ("1", "majority")])
def test_an_own_patch_classifier_marks_the_right_place(batch, vote, tmp_path):
    texture = np.random.default_rng(0).integers(-25, 25, (80, 384, 1)).repeat(4, axis=0).repeat(4, axis=1)
    texture = texture + np.random.default_rng(1).integers(-15, 15, texture.shape)
    core = (np.where(np.arange(1536)[:, None] < 512, (150, 110, 210), (210, 110, 150)) + texture).astype(np.uint8)
    slide = Slide.from_array(np.pad(core, ((192, 192), (192, 192), (0, 0)), constant_values=255), 1.0)
    with Grader(Settings(model=own_model(tmp_path, batch), vote=vote)) as grader, grader.examine(slide) as findings:
        assert findings.result.reason is None
        result, (outline,) = findings.result, findings.regions["pattern_4"]
    assert (result.gleason, result.tumour_percent) == ((4, 4), pytest.approx(33, abs=3))
    assert outline.bounds == pytest.approx((192, 192, 704, 512), abs=17)
    assert (result.pieces[0].length_mm, result.pieces[0].tumour_length_mm) == pytest.approx((1.54, 0.51), abs=0.08)
    assert "uncalibrated" in [flag.code for flag in result.review_flags]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"classes": ["benign", "3", "4"]}, "shape"),
        ({"output": "logits"}, "other kind"),
        ({"float_input": None}, "float_input"),
        ({"classes": ["benign", "tumour"]}, "Gleason patterns"),
        ({"classes": ["benign", "cribriform"]}, "cribriform"),
        ({"treshold": 0.5}, "treshold"),
        ({"format_version": 2}, "format_version"),
        ({"files": {"fp32": {"path": "../own.onnx"}}}, "path"),
    ],
)
def test_a_manifest_that_does_not_fit_is_refused(changes, cause, tmp_path):
    with pytest.raises(ModelError, match=cause):
        Grader(Settings(model=own_model(tmp_path, **changes)))


def test_a_model_for_each_specimen_type(tmp_path):
    for specimen in Specimen:
        own_model(tmp_path / specimen.value, name=specimen.value)
    assert [find_model(tmp_path, specimen).manifest.name for specimen in Specimen] == ["biopsy", "prostatectomy"]


def test_changed_weights_are_refused(tmp_path):
    shutil.copytree(GLEASON, tmp_path, dirs_exist_ok=True)
    with (tmp_path / "model.int8.onnx").open("ab") as file:
        file.write(b"\0")
    with pytest.raises(ModelError, match="hash"):
        find_model(tmp_path)


def test_floats_take_over_when_int8_fails_its_known_answer(dicom_slide, grader, tmp_path):
    shutil.copytree(GLEASON, tmp_path, dirs_exist_ok=True)
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    manifest["files"]["int8"]["known_answer"][0] += 1
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    with Grader(Settings(model=tmp_path)) as fallen_back:
        in_floats, usual = fallen_back.grade(dicom_slide), grader.grade(dicom_slide)
    assert in_floats.engine.precision == "fp32"
    assert in_floats.cancer_probability == pytest.approx(usual.cancer_probability, abs=0.1)
    with pytest.raises(EngineError, match="known answer"):
        Grader(Settings(model=tmp_path, precision="int8"))


def test_the_shipped_model_is_small_calibrated_and_documented():
    manifest = find_model().manifest
    assert set(manifest.files) == {"int8", "fp16"}
    assert manifest.decision.calibrated
    assert sum(path.stat().st_size for path in GLEASON.parent.rglob("*.onnx")) < 55e6
    card = (GLEASON / "MODEL_CARD.md").read_text()
    assert all(f"| {figure.name} | {figure.value:.3f} |" in card for figure in manifest.performance.figures)
