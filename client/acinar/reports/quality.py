"""The files of one slide's quality check."""

from pathlib import Path

from acinar.assays.gleason.findings import regions_of
from acinar.assays.quality_check import QualityCheck
from acinar.assays.survey import Survey
from acinar.core.files import whole_folder, write_whole
from acinar.reports.html import render
from acinar.reports.pictures import slide_map


def write_quality_report(check: QualityCheck, survey: Survey | None, folder: Path) -> None:
    values: dict[str, object] = {"map": None}
    if survey:
        picture, quality = slide_map(survey), survey.scan.quality
        values = {
            "map": picture,
            "regions": {"unfit": regions_of(survey, quality.unfit)},
            "tissue_path": picture.path(regions_of(survey, survey.scan.tile_mm2 > 0)),
            "issue_paths": {issue: picture.path(regions_of(survey, found)) for issue, found in quality.issues.items()},
        }
    page = render("quality.html", "acinar.reports", check=check, **values)
    with whole_folder(folder) as draft:
        write_whole(draft / "quality.json", check.model_dump_json(indent=1) + "\n")
        write_whole(draft / "quality.html", page)
