"""DRAQ5 and eosin as the assay of a study.

Studies register and degrade RGB slides, so the channels are packed into one, linearly and dark on white like H&E:
red is 255 less the nuclear channel, and blue is 255 less eosin.
"""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Self

import cv2
import numpy as np
import shapely
from acinar.assays.fluorescence.intake import take_in
from acinar.assays.fluorescence.measuring import NO_CALL, Crop, measure
from acinar.assays.fluorescence.scores import MODEL, OUTPUTS, grade_probabilities
from acinar.assays.fluorescence.synthetic_he import as_slide
from acinar.assays.fluorescence.truth import GRADE_OF_CLASS, GRADES, class_named
from acinar.core.errors import SlideError
from acinar.core.grades import parse_grade_group
from acinar.core.patterns import canonical_class
from acinar.core.tables import Row
from acinar.inference.model import find_models
from acinar.inference.settings import RunSettings, open_engine
from acinar.slides.channel_names import Choice
from acinar.slides.channel_opening import open_with_partner
from acinar.slides.channels import Channels, Pair
from acinar.slides.discovery import Source
from acinar.slides.opening import check_given_mpp
from acinar.slides.slide import Slide

from acinar_validation.studies.assay import Reading
from acinar_validation.studies.plan import Plan

_BRIGHTEST_PERCENTILE = 99.9
_LEVEL_OF_NAME = {"benign": 0, "low": 1, "low_grade": 1, "high": 2, "high_grade": 2}


class FluorescenceAssay:
    """Reads only inside a `with` block. An image's level is its commonest call, and its regions are its crops."""

    levels = classes = tuple(grade.replace("_", " ") for grade in GRADES)
    slides_at_once = 1

    def __init__(self, plan: Plan, folder: Path, choice: Choice, machine: RunSettings | None = None) -> None:
        check_given_mpp(choice.mpp)
        self._choice, self._settings = choice, replace(machine or RunSettings(), precision=plan.settings.precision)
        self.model = find_models({MODEL: OUTPUTS}, folder / plan.model if plan.model else None)[MODEL]
        self.identity = f"{self.model.sha256} {choice} {self._settings.device} {bool(self._settings.triton)}"

    def __enter__(self) -> Self:
        self._engine = open_engine(self.model, self._settings)
        return self

    def __exit__(self, *_: object) -> None:
        self._engine.close()

    def level_in(self, row: Row, column: str) -> int:
        text = row.filled(column)
        if (level := _LEVEL_OF_NAME.get(canonical_class(text))) is not None:
            return level
        try:
            return (0, 1, 1, 2, 2, 2)[parse_grade_group(text)]  # by the primary pattern
        except ValueError:
            raise row.error(f"{column} is {text!r}; write healthy, low, high, a grade group or a score") from None

    def class_of(self, label: str) -> int | None:
        index = class_named(label)
        return _LEVEL_OF_NAME.get(canonical_class(label)) if index is None else max(GRADE_OF_CLASS[index], 0)

    def open(self, source: Source) -> Slide:
        with open_with_partner(source.path, self._choice) as channels:
            stack = [channels.read_plane(plane) for plane in range(channels.planes)]
        # One gain for all planes, or a blurred one would be brightened and pass for sharp.
        samples = np.array([[channel[::4, ::4] for channel in pair] for pair in stack])
        gains = 255 / np.percentile(samples, _BRIGHTEST_PERCENTILE, axis=(2, 3)).max(axis=0).clip(1)
        planes = [_packed(pair, gains.tolist(), channels.mpp) for pair in stack]
        return replace(planes[0], planes=[one.planes[0] for one in planes], format=channels.format)

    def read(self, slide: Slide) -> Reading:
        def read_plane(plane: int) -> Pair:
            red, _, blue = cv2.split(255 - slide.at_plane(plane).read(slide.extent_px, slide.mpp))
            return red, blue

        manifest, channels = (
            self.model.manifest,
            Channels(slide.extent_px, slide.mpp, len(slide.planes), read_plane, ""),
        )
        try:
            with self._engine.for_slide() as run:
                taken = take_in(channels, manifest.mpp, manifest.window_px)
                crops = measure(taken, manifest, run.infer, self._engine.threads).crops
        except SlideError as error:
            return Reading(None, reason=str(error))
        if not (called := [crop for crop in crops if crop.call != NO_CALL]):
            return Reading(None, reason="No crop holds enough epithelium to call.")
        counts = Counter(GRADES.index(crop.call) for crop in called)
        healthy = grade_probabilities(np.array([crop.probabilities for crop in called]))[:, 0].mean()
        calls = [(GRADES[0], NO_CALL), *((grade,) for grade in GRADES[1:])]
        regions_um = [_area_um([crop for crop in crops if crop.call in own], manifest.mpp) for own in calls]
        return Reading(max(counts, key=lambda level: (counts[level], level)), float(1 - healthy), regions_um)


def _packed(pair: Pair, gains: list[float], mpp: float) -> Slide:
    nuclear, eosin = (cv2.convertScaleAbs(channel, alpha=gain) for channel, gain in zip(pair, gains, strict=True))
    return as_slide(255 - cv2.merge([nuclear, cv2.add(nuclear, eosin), eosin]), mpp)


def _area_um(crops: list[Crop], mpp: float) -> shapely.Geometry:
    edges = [(crop.box_px.left, crop.box_px.top, crop.box_px.right, crop.box_px.bottom) for crop in crops]
    return shapely.union_all([shapely.box(*np.multiply(own, mpp)) for own in edges])
