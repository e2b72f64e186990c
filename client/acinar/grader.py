"""The one way from a slide on disk to its result and report."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Self

from acinar.analysis import reason_to_refuse
from acinar.assays.gleason.findings import Findings, interpret
from acinar.assays.gleason.vote import check_classes
from acinar.assays.survey import Migration, slide_record, survey_slide
from acinar.core.errors import EngineError, SlideError
from acinar.core.files import path_text
from acinar.core.result import Result, Vote
from acinar.core.rules import Guideline, Specimen
from acinar.core.stored import read_record
from acinar.imaging.colour import ColourProfile
from acinar.inference.model import find_model
from acinar.inference.scan import OnProgress
from acinar.inference.settings import RunSettings, open_engine
from acinar.reports.writing import write_reports
from acinar.slides.discovery import Source, find_slide
from acinar.slides.opening import check_given_mpp, open_slide
from acinar.slides.slide import Slide


@dataclass(frozen=True, kw_only=True)
class Settings(RunSettings):
    specimen: Specimen = Specimen.BIOPSY
    guideline: Guideline = Guideline.ISUP2019
    vote: Vote | None = None
    migration: Migration | None = None


def migration_named(name: str | None) -> Migration | None:
    """From "none", "slide" or the path of a scanner profile."""
    if name is None:
        return None
    return "none" if name == "none" else "slide" if name == "slide" else read_record(ColourProfile, Path(name))


class Grader:
    """Loads a model once and grades any number of slides with it."""

    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = settings = settings or Settings()
        check_given_mpp(settings.mpp)
        self.model = find_model(settings.model, Specimen(settings.specimen))
        check_classes(self.model.manifest)
        self.engine = open_engine(self.model, settings)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.engine.close()

    def grade(
        self, source: Source | str | Path, out: Path | None = None, on_progress: OnProgress | None = None
    ) -> Result:
        """Grade one slide, and write its files to the folder `out`. A slide at fault gives a not_graded result."""
        source = source if isinstance(source, Source) else find_slide(source)
        try:
            with self.examine(source, on_progress) as findings:
                return write_reports(findings, self.model.manifest, out) if out else findings.result
        except Exception as error:  # even a SlideError, from a tile that only the report's pictures need
            reason = reason_to_refuse(error, self.settings)
        failed = Findings(self.not_graded(source.path, reason), {})
        return write_reports(failed, self.model.manifest, out) if out else failed.result

    @contextmanager
    def examine(self, source: Source | Slide | str | Path, on_progress: OnProgress | None = None) -> Iterator[Findings]:
        """The result with its maps and outlines. The slide stays open inside the `with` block."""
        source = source if isinstance(source, Source | Slide) else find_slide(source)
        settings, manifest = self.settings, self.model.manifest
        result = self.not_graded("" if isinstance(source, Slide) else source.path, None)
        with ExitStack() as held:
            try:
                slide = source if isinstance(source, Slide) else held.enter_context(open_slide(source, settings.mpp))
                result = result.model_copy(update={"slide": slide_record(slide)})
                with self.engine.for_slide() as run:
                    survey = survey_slide(
                        slide, manifest, run.infer, self.engine.threads, settings.migration, on_progress
                    )
                    findings = interpret(survey, manifest, result.model_copy(update={"engine": run.record}))
            except (SlideError, EngineError) as error:
                findings = Findings(result.model_copy(update={"reason": reason_to_refuse(error, settings)}), {})
            yield findings

    def not_graded(self, source: str | Path, reason: str | None) -> Result:
        return Result(
            acinar_version=version("acinar"),
            source=path_text(source),
            status="not_graded",
            reason=reason,
            specimen=self.settings.specimen,
            guideline=self.settings.guideline,
            vote=self.settings.vote or self.model.manifest.decision.vote,
            model=self.model.record,
        )


def grade(path: str | Path, out: str | Path | None = None, settings: Settings | None = None) -> Result:
    """Grade the one slide at `path`. With `out`, also write its files to a folder under `out`, as the command does."""
    source = find_slide(path)
    with Grader(settings) as grader:
        return grader.grade(source, output_folder(Path(out), source) if out else None)


def output_folder(out: Path, source: Source, assay: str = "") -> Path:
    """Named after the file, or a DICOM slide's folder. The digest keeps like-named slides, and assays, apart."""
    real = source.path.resolve()
    name = re.sub(r"[^\w-]+", "_", source.name).strip("_-")[:48]
    return out / f"{name or 'slide'}-{hashlib.sha256(os.fsencode(real) + assay.encode()).hexdigest()[:10]}"
