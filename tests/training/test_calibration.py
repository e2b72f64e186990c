"""Calibration on drawn scores, whose faults are known."""

from pathlib import Path

import numpy as np
import pytest
from acinar.imaging.quality import TileQuality
from acinar.inference.manifest import Decision, Manifest, WeightsFile
from acinar.inference.scan import Scan
from acinar_models.calibration.cross_validation import cross_validate, grade_held_out
from acinar_models.calibration.held_out import CLEAN, Annotated, HeldOut
from acinar_models.calibration.pattern_odds import with_pattern_odds
from acinar_models.datasets.item import Item
from scipy.special import softmax

CLASSES = ("benign", "pattern_3", "pattern_4", "pattern_5")
MANIFEST = Manifest(
    name="drawn",
    version="1",
    backbone="none",
    licence="none",
    classes=CLASSES,
    mpp=1.12,
    window_px=224,
    stride_px=112,
    files={"fp16": WeightsFile(path="none")},
)
SIDE = 8


def held_out(number, class_index, lean_to_3=0.0, stray=0.0, patch=False):
    random = np.random.default_rng(number)
    logits = random.normal([-3 if class_index else 6, 0, 0, -1], 0.5, (SIDE + 1, SIDE + 1, 4))
    logits[..., class_index] += 1.5
    logits[..., 1] += lean_to_3 + stray * random.normal()
    tiles = np.ones((SIDE, SIDE))
    scan = Scan(
        125, tiles * 0.0157, TileQuality({}, {}, tiles < 0), np.ones(logits.shape[:2]), softmax(logits, 2), None
    )
    label, grade_group = CLASSES[class_index] if patch else "", (0, 1, 4, 5)[class_index]
    item = Item(Path(str(number)), str(number), label=label, grade_group=grade_group, fold=number // 3 % 3)
    return HeldOut(item, CLEAN, scan, True, None, [Annotated(class_index, np.nonzero(tiles), tiles.ravel())])


def cohort(**faults):
    return [held_out(number, number % 3, **faults) for number in range(54)]


def test_a_lean_to_one_pattern_is_taken_out():
    slides = cohort(lean_to_3=1.6)
    outcome = cross_validate(slides, MANIFEST)
    assert grade_held_out(slides[2], MANIFEST, Decision()).grade_group < 4
    assert grade_held_out(held_out(100, 2, lean_to_3=1.6), MANIFEST, outcome.decision).grade_group == 4
    assert {figure.name: figure.value for figure in outcome.performance.figures}["Slide QWK"] == 1
    assert outcome.decision.area_slope <= -1


def test_a_network_with_no_lean_keeps_its_odds():
    decision = with_pattern_odds(Decision(), cohort(), MANIFEST)
    assert decision.pattern_weights == pytest.approx((1, 1, 1), abs=0.1)
    assert decision.pattern_doubt == Decision().pattern_doubt


def test_patches_alone_do_not_raise_pattern_5():
    patches = [held_out(100 + number, 3, patch=True) for number in range(30)]
    weights = with_pattern_odds(Decision(), cohort(lean_to_3=1) + patches, MANIFEST).pattern_weights
    assert weights[0] < weights[1] == weights[2]


def test_a_grade_within_the_usual_error_is_a_close_call():
    erratic = with_pattern_odds(Decision(), cohort(stray=1), MANIFEST)
    assert 3 < erratic.pattern_doubt < 9  # nine in ten normal values lie within 1.64
    slide = held_out(100, 1, lean_to_3=-0.4)
    assert not grade_held_out(slide, MANIFEST, Decision()).close_call
    assert grade_held_out(slide, MANIFEST, Decision(pattern_doubt=erratic.pattern_doubt)).close_call
