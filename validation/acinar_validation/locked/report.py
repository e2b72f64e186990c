"""The report and the table of cases."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from acinar.core.errors import SlideError
from acinar.core.parallel import ordered_map
from acinar.core.tables import csv_text
from acinar.reports.html import render
from acinar.reports.pictures import slide_map, suspicious_fields
from acinar.slides.discovery import find_slide

from acinar_validation.locked.analysis import Results
from acinar_validation.locked.bundle import Graded, Lock
from acinar_validation.locked.log import Log
from acinar_validation.metrics.figures import FIGURES
from acinar_validation.studies.charts import curve_chart
from acinar_validation.studies.cohort import Case
from acinar_validation.studies.gleason import LEVELS, GleasonAssay

MIN_CASES = 60  # of CAP's guideline for validating digital slides
_MAX_LISTED = 500


def report_page(
    lock: Lock, log: Log, results: Results, slides: Sequence[Graded], folder: Path, assay: GleasonAssay
) -> str:
    pairs = list(zip(lock.cohort.cases, (slide.result for slide in slides), strict=True))
    discordant = sorted(
        ((case, result) for case, result in pairs if result.grade_group not in (None, case.reference)),
        # Missed cancers first, then by distance.
        key=lambda pair: (pair[1].grade_group != 0, -abs((pair[1].grade_group or 0) - pair[0].reference)),
    )
    pictured = [case for case, _ in discordant[: lock.protocol.pictured_cases]]
    return render(
        "validation.html",
        "acinar_validation",
        lock=lock,
        protocol=lock.protocol,
        log=log,
        results=results,
        figures=FIGURES,
        levels=LEVELS,
        min_cases=MIN_CASES,
        max_listed=_MAX_LISTED,
        curves=results.curves and curve_chart(results.curves),
        discordant=discordant,
        pictures=list(ordered_map(lambda case: _pictures(case, folder, assay), pictured, assay.slides_at_once)),
        not_graded=[(case, result) for case, result in pairs if result.grade_group is None],
        engines=sorted({f"{e.provider}, {e.precision}" for _, result in pairs if (e := result.engine)}),
    )


def cases_table(lock: Lock, slides: Sequence[Graded]) -> str:
    cases = lock.cohort.cases
    header = ["slide", "patient", "reference", "prediction", "cancer_probability", "reason", *cases[0].groups]
    rows = (
        [case.slide, case.patient, case.reference, got.level, got.probability, got.reason, *case.groups.values()]
        for case, got in zip(cases, (slide.scored for slide in slides), strict=True)
    )
    return csv_text([header, *rows])


def _pictures(case: Case, folder: Path, assay: GleasonAssay) -> dict[str, Any] | None:
    """Graded again, since keeping every slide's maps for the few that are shown would cost more."""
    with suppress(SlideError), assay.examine(find_slide(folder / case.slide)) as found:
        if found.survey and found.votes:
            fields = suspicious_fields(found.survey, found.votes)[:2]
            return {"map": slide_map(found.survey), "regions": found.regions, "fields": fields}
    return None
