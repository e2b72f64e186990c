"""Training and export from end to end, on a few real slides and for a few steps."""

import csv

import numpy as np
import onnx
import pytest
import torch
from acinar import Settings, grade
from acinar.core.files import sha256_of
from acinar.inference.embedded import Graph
from acinar.inference.model import Model, find_model
from acinar.slides.discovery import Source
from acinar_models.datasets.catalogue import list_items
from acinar_models.datasets.extract import regions_of
from acinar_models.export import folder, quantise
from acinar_models.export.folder import tissue_windows
from acinar_models.export.from_torch import load_weights
from acinar_models.recipe import DataSource, Recipe
from acinar_models.shipped import GLEASON
from acinar_models.training import fit as fitting
from acinar_models.training.network import CellClassifier, is_local

from tests.support import acinar_in_process as acinar

QUICK = {"pretrained": "false", "batch_pieces": "8", "piece_px": "96"}


@pytest.fixture(autouse=True)
def few_windows(monkeypatch):
    monkeypatch.setattr(folder, "CALIBRATION_WINDOWS", 16)
    monkeypatch.setattr(folder, "GATE_WINDOWS", 40)


@pytest.fixture(scope="module")
def table(shared_data, tmp_path_factory):
    """The two smallest benign and 3+3 slides."""
    with (shared_data / "panda-fragments/slides.csv").open() as file:
        rows = sorted(csv.DictReader(file), key=lambda row: float(row["annotated_mm2"]))
    chosen = [row for group in "01" for row in [row for row in rows if row["grade_group"] == group][:2]]
    path, data = tmp_path_factory.mktemp("table") / "slides.csv", shared_data / "panda-fragments"
    lines = [f"{data / row['slide']},{data / row['annotations']},{row['grade_group']}" for row in chosen]
    path.write_text("\n".join(["slide,annotations,grade_group", *lines]))
    return path


def train(table, out, *options, **settings):
    changes = [f"--set={name}={value}" for name, value in (QUICK | settings).items()]
    done = acinar("train", table, "--out", out, "--steps", 3, *options, *changes)
    assert done.returncode == 0, done.stderr
    return Model.load(out)


def test_a_cross_validated_model_grades_and_knows_its_training_data(table, dicom_slide, tmp_path):
    model = train(table, tmp_path / "model", "--classes", "benign,3", "--folds", 2, "--mpp", 2.24, window_px=128)
    manifest, images = model.manifest, [item.image for item in list_items(DataSource(path=table))]
    assert (manifest.mpp, manifest.stride_px, manifest.classes) == (2.24, 64, ("benign", "pattern_3"))
    assert set(manifest.training_data.files) == set(map(sha256_of, images))
    first, second = (set(Model.load(tmp_path / f"model-work/fold-{n}").manifest.training_data.files) for n in (0, 1))
    assert first | second == set(manifest.training_data.files) and not first & second
    assert "Slide QWK" in (model.folder / "MODEL_CARD.md").read_text()
    result = grade(dicom_slide, settings=Settings(model=model.folder))
    assert "uncalibrated" in [flag.code for flag in result.review_flags], "four slides are too few to calibrate on"


def test_each_network_learns_from_a_teacher_of_its_own(table, tmp_path):
    teacher = {"teacher": "test_vit", "teacher_steps": 2, "window_px": 128}
    model = train(table, tmp_path / "model", "--classes", "benign,3", "--folds", 2, "--mpp", 2.24, **teacher)
    first, second, final = sorted(len(list(f.glob("*.npy"))) for f in tmp_path.glob("model-work/checkpoints/*/"))
    assert first > 0 and first + second == final, "a fold's teacher must not see the slides that the fold is tested on"
    assert Graph(model.graph("fp32")).infer(model.probe()).shape[1] == model.manifest.output_channels
    refused = acinar(
        "train",
        table,
        "--out",
        tmp_path / "other",
        "--classes",
        "benign,3",
        "--set=teacher=test_resnet",
        "--set=pretrained=false",
    )
    assert "vision transformer" in refused.stderr


def test_a_backbone_that_cannot_run_densely_is_served_by_window(table, dicom_slide, tmp_path):
    model = train(
        table,
        tmp_path / "model",
        "--classes",
        "benign,3",
        "--folds",
        0,
        "--backbone",
        "test_efficientnet_gn",
        window_px=96,
    )
    assert model.manifest.dense is None
    assert grade(dicom_slide, settings=Settings(model=model.folder)).status == "graded"


def test_fine_tuning_starts_from_the_shipped_half_precision_weights():
    shipped, network = find_model(), CellClassifier(Recipe(), pretrained=False).eval()
    load_weights(network, shipped.graph("fp32"))
    assert is_local(network)
    with torch.no_grad():
        from_torch = network(torch.from_numpy(shipped.probe())).numpy()
    assert from_torch == pytest.approx(Graph(shipped.graph("fp32")).infer(shipped.probe())[:, :4], abs=1e-3)


def test_a_resumed_run_ends_where_an_unbroken_one_does(table, tmp_path, monkeypatch):
    monkeypatch.setattr("acinar_models.training.loop.CHECKPOINT_STEPS", 2)
    recipe = Recipe(steps=4, **QUICK)
    regions = regions_of(list_items(DataSource(path=table))[-1], recipe, tmp_path)
    start, steps = CellClassifier(recipe, pretrained=False), []

    def break_off(step, _loss):
        if step == 3:
            raise KeyboardInterrupt

    unbroken = fitting.fit(start, regions, recipe, tmp_path / "a.pt", lambda *_: None)
    with pytest.raises(KeyboardInterrupt):
        fitting.fit(start, regions, recipe, tmp_path / "b.pt", break_off)
    resumed = fitting.fit(start, regions, recipe, tmp_path / "b.pt", lambda step, _: steps.append(step))
    assert steps == [3, 4]
    assert not torch.equal(unbroken.head.weight, start.head.weight)
    torch.testing.assert_close(resumed.state_dict(), unbroken.state_dict())


def test_export_writes_float_and_gated_int8(table, tmp_path, monkeypatch):
    monkeypatch.undo()  # a gate of 97% needs the real number of windows
    slides = [f"--slides={item.image}" for item in list_items(DataSource(path=table))]
    assert acinar("export", "--model", GLEASON, "--out", tmp_path / "one", slides[0]).returncode == 2
    assert not (tmp_path / "one").exists()
    assert acinar("export", "--model", GLEASON, "--out", tmp_path / "all", *slides).returncode == 0
    assert set(Model.load(tmp_path / "all").manifest.files) == {"fp32", "fp16", "int8"}
    for path in (tmp_path / "all").glob("*.onnx"):
        onnx.checker.check_model(path, full_check=True)


def test_an_int8_model_that_changes_answers_is_refused(table):
    model = find_model()
    windows = tissue_windows(
        [(Source(item.image), None) for item in list_items(DataSource(path=table))], model.manifest, 60
    )
    calibrated_on_grey = quantise.quantised(model.graph("fp32"), np.full_like(windows[:2], 114))
    with pytest.raises(quantise.AgreementError, match="97%"):
        quantise.gated_agreement(Graph(model.graph("fp32")).infer, Graph(calibrated_on_grey).infer, windows, 4, "INT8")
