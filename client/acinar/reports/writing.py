"""The files of a graded slide, and of a case."""

from collections.abc import Sequence
from pathlib import Path

from acinar.assays.gleason.findings import Findings
from acinar.core.case import Case, CoreUnit, summarise_case
from acinar.core.files import whole_folder, write_whole
from acinar.core.result import Result
from acinar.inference.manifest import Manifest
from acinar.reports.geojson import regions_geojson
from acinar.reports.html import render, slide_report

FHIR_REPORT = "report.fhir.json"
STRUCTURED_REPORT, SEGMENTATION, ANNOTATIONS = DICOM_NAMES = "report.dcm", "segmentation.dcm", "annotations.dcm"


def write_reports(findings: Findings, manifest: Manifest, folder: Path) -> Result:
    """All three files appear together, or none does."""
    files = {
        "result.json": findings.result.model_dump_json(indent=1) + "\n",
        "report.html": slide_report(findings, manifest),
        "regions.geojson": regions_geojson(findings),
    }
    with whole_folder(folder) as draft:
        for name, content in files.items():
            write_whole(draft / name, content)
        for name in (FHIR_REPORT, *DICOM_NAMES):  # those of an earlier run may state another grade
            (folder / name).unlink(missing_ok=True)
    return findings.result


def write_case(slides: Sequence[tuple[str, Result]], core_unit: CoreUnit | None, out: Path) -> Case:
    """`slides` pairs each result with the name of its folder under `out`."""
    case = summarise_case([result for _, result in slides], core_unit)
    write_whole(out / "case.json", case.model_dump_json(indent=1) + "\n")
    write_whole(out / "case.html", render("case.html", case=case, slides=slides))
    return case
