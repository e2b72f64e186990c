"""The files of a slide's result, and of a case."""

import json
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from acinar.assays.gleason.findings import Findings
from acinar.core.case import Case, CoreUnit, summarise_case
from acinar.core.files import whole_folder, write_whole
from acinar.core.result import AssayResult, Result
from acinar.inference.manifest import Manifest
from acinar.reports.geojson import regions_geojson
from acinar.reports.html import render, slide_report

EARLIER = "earlier"
FHIR_REPORT = "report.fhir.json"
STRUCTURED_REPORT, SEGMENTATION, ANNOTATIONS = DICOM_NAMES = "report.dcm", "segmentation.dcm", "annotations.dcm"

Content = str | bytes | Callable[[Path], object]  # or a function that writes to the path given


def write_result(
    folder: Path, result: Result | AssayResult, files: Mapping[str, Content], stale_patterns: Sequence[str] = ()
) -> None:
    """All files appear together, or none does. An earlier run's files that match `stale_patterns` are removed."""
    with whole_folder(folder) as draft:
        if result.reason and _holds_findings(folder):  # an engine that is down must not wipe out a batch of reports
            shutil.copytree(folder, draft / EARLIER, ignore=shutil.ignore_patterns(EARLIER))
        for name, content in {"result.json": result.model_dump_json(indent=1) + "\n", **files}.items():
            if callable(content):
                content(draft / name)
            else:
                write_whole(draft / name, content)
        for pattern in stale_patterns:
            for stale in folder.glob(pattern):
                stale.unlink()


def _holds_findings(folder: Path) -> bool:
    with suppress(OSError, ValueError, LookupError, TypeError):
        return json.loads((folder / "result.json").read_bytes())["reason"] is None
    return False


def write_reports(findings: Findings, manifest: Manifest, folder: Path) -> Result:
    files = {"report.html": slide_report(findings, manifest), "regions.geojson": regions_geojson(findings)}
    write_result(folder, findings.result, files, (FHIR_REPORT, *DICOM_NAMES))  # they may state another grade
    return findings.result


def write_case(slides: Sequence[tuple[str, Result]], core_unit: CoreUnit | None, out: Path) -> Case:
    """`slides` pairs each result with the name of its folder under `out`."""
    case = summarise_case([result for _, result in slides], core_unit)
    write_whole(out / "case.json", case.model_dump_json(indent=1) + "\n")
    write_whole(out / "case.html", render("case.html", case=case, slides=slides, core_unit=core_unit))
    return case
