"""Grading one slide of a locked cohort."""

from pathlib import Path

from acinar.slides.discovery import find_slide

from acinar_validation.locked.bundle import Graded
from acinar_validation.studies.cohort import Case
from acinar_validation.studies.gleason import GleasonAssay, reading_of
from acinar_validation.studies.plan import Plan
from acinar_validation.studies.scoring import read_outlines, score


def grade_case(case: Case, plan: Plan, folder: Path, assay: GleasonAssay) -> Graded:
    outlines = read_outlines(case, plan, folder, assay)
    with assay.examine(find_slide(folder / case.slide)) as findings:
        scored = score(reading_of(findings), outlines, len(assay.classes))
    # The path as the table gives it, which is the same on every machine.
    return Graded(result=findings.result.model_copy(update={"source": case.slide}), scored=scored)
