"""Gleason grading as the assay of a study."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Self

import shapely
from acinar.assays.gleason.findings import Findings, RegionKind, regions_of
from acinar.core.parallel import core_count
from acinar.core.patterns import canonical_class, pattern_of_class
from acinar.core.tables import Row
from acinar.grader import Grader, Settings, migration_named
from acinar.inference.model import find_model
from acinar.slides.discovery import Source
from acinar.slides.opening import check_given_mpp, open_slide
from acinar.slides.slide import Slide

from acinar_validation.studies.assay import Reading
from acinar_validation.studies.plan import Plan
from acinar_validation.tables.columns import Grading

LEVELS = ("benign", "GG1", "GG2", "GG3", "GG4", "GG5")
CLASSES = ("not cancer", "pattern 3", "pattern 4", "pattern 5")
_PATTERN_KINDS: tuple[RegionKind, ...] = ("pattern_3", "pattern_4", "pattern_5")
_THREADS_PER_SLIDE = 4  # a biopsy has too few blocks to keep more busy


def profile_of(plan: Plan) -> str | None:
    """The scanner profile that the plan names, if any."""
    return None if plan.settings.migration in ("none", "slide") else plan.settings.migration


class GleasonAssay:
    """Grades only inside a `with` block, which starts the engine."""

    levels, classes = LEVELS, CLASSES

    def __init__(self, plan: Plan, folder: Path, machine: Settings | None = None) -> None:
        """`machine` says where the model runs. All that decides a grade comes from the plan."""
        machine, profile = machine or Settings(), profile_of(plan)
        check_given_mpp(plan.settings.mpp)
        cores = machine.threads or core_count()
        self.slides_at_once = min(cores, cores // _THREADS_PER_SLIDE + 1 + len(machine.triton or ()))
        self._settings = replace(
            machine,
            **plan.settings.model_dump(exclude={"migration"}),
            model=folder / plan.model if plan.model else None,
            migration=migration_named(str(folder / profile) if profile else plan.settings.migration),
            threads=machine.threads if machine.triton else min(cores, _THREADS_PER_SLIDE),
        )
        self.model = find_model(self._settings.model, plan.settings.specimen)
        self.identity = f"{self.model.sha256} {self._settings.migration!r} {machine.device} {bool(machine.triton)}"

    def __enter__(self) -> Self:
        self._grader = Grader(self._settings)
        return self

    def __exit__(self, *_: object) -> None:
        self._grader.close()

    def level_in(self, row: Row, column: str) -> int:
        return Grading().level(row, column)

    def class_of(self, label: str) -> int | None:
        if pattern := pattern_of_class(label):
            return pattern - 2
        benign = map(canonical_class, ("benign", "stroma", *self.model.manifest.benign_classes))
        return 0 if canonical_class(label) in benign else None

    def open(self, source: Source) -> Slide:
        return open_slide(source, self._settings.mpp)

    def read(self, slide: Slide) -> Reading:
        with self.examine(slide) as findings:
            return reading_of(findings)

    @contextmanager
    def examine(self, source: Source | Slide) -> Iterator[Findings]:
        """As the grader's, except that an engine that is down raises: that must not be held against the slide."""
        with ExitStack() as held:
            findings = self._attempt(source, held)
            if findings.survey is None:
                with self._grader.engine.for_slide() as run:
                    run.infer(self.model.probe())
                findings = self._attempt(source, held)  # in case the fault has just passed
            yield findings

    def _attempt(self, source: Source | Slide, held: ExitStack) -> Findings:
        try:
            return held.enter_context(self._grader.examine(source))
        except Exception:
            if isinstance(source, Slide):
                raise
        # A slide on which Acinar itself fails must get what a user would get, and not block the study for good.
        return Findings(self._grader.grade(source), {})


def reading_of(findings: Findings) -> Reading:
    result, survey = findings.result, findings.survey
    if result.grade_group is None or survey is None:
        return Reading(None, reason=result.reason)
    cancer = [shapely.union_all(findings.regions[kind]) for kind in _PATTERN_KINDS]
    other = shapely.union_all(regions_of(survey, survey.scan.fit_mm2 > 0)).difference(shapely.union_all(cancer))
    regions_um = shapely.transform([other, *cancer], lambda points: points * survey.slide.mpp)
    return Reading(result.grade_group, result.cancer_probability, list(regions_um))
