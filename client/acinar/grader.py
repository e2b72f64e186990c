"""The one way from a slide on disk to its result and report."""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Self

from acinar.assays.gleason.findings import Findings, interpret
from acinar.assays.gleason.vote import check_classes
from acinar.assays.survey import Migration, slide_record, survey_slide
from acinar.core.errors import AcinarError, EngineError, SlideError, UsageError
from acinar.core.files import path_text
from acinar.core.result import Precision, Result, Vote
from acinar.core.rules import Guideline, Specimen
from acinar.core.stored import read_record
from acinar.imaging.colour import ColourProfile
from acinar.inference.embedded import EmbeddedEngine
from acinar.inference.engine import Device, Engine
from acinar.inference.model import Model, find_model
from acinar.inference.scan import OnProgress
from acinar.reports.writing import write_reports
from acinar.slides.discovery import Source, find_slide
from acinar.slides.opening import check_given_mpp, open_slide
from acinar.slides.slide import Slide


@dataclass(frozen=True)
class Settings:
    """None leaves a choice to the slide, the model's manifest or the machine."""

    specimen: Specimen = Specimen.BIOPSY
    guideline: Guideline = Guideline.ISUP2019
    mpp: float | None = None
    model: str | Path | None = None
    vote: Vote | None = None
    migration: Migration | None = None
    precision: Precision | None = None
    threads: int | None = None
    device: Device = "auto"
    triton: Sequence[str] | None = None  # HOST:PORT of each server; with none, the model runs in this process
    triton_ca: Path | None = None  # switches TLS on
    triton_cert: Path | None = None
    triton_key: Path | None = None
    triton_deadline_s: float | None = None


def migration_named(name: str | None) -> Migration | None:
    """From "none", "slide" or the path of a scanner profile."""
    if name is None:
        return None
    return "none" if name == "none" else "slide" if name == "slide" else read_record(ColourProfile, Path(name))


def open_engine(model: Model, settings: Settings) -> Engine:
    if not settings.triton:
        return EmbeddedEngine(model, settings.precision, settings.threads, settings.device)
    if settings.device != "auto":
        raise UsageError("With --triton the servers choose the device. Leave out --device.")
    from acinar.inference.triton.access import Access  # gRPC is slow to import
    from acinar.inference.triton.engine import TritonEngine

    access = Access.checked(
        settings.triton, settings.triton_ca, settings.triton_cert, settings.triton_key, settings.triton_deadline_s
    )
    return TritonEngine(model, access, settings.precision, settings.threads)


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
        except SlideError as error:  # from a tile that only the report's pictures need
            reason = str(error)
        except (AcinarError, OSError):
            raise
        except Exception as error:  # one odd slide must not stop a batch
            if os.environ.get("ACINAR_DEBUG"):
                raise
            reason = (
                f"Acinar failed on this slide ({type(error).__name__}). Please report it; ACINAR_DEBUG=1 shows where."
            )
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
                findings = Findings(result.model_copy(update={"reason": str(error)}), {})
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


def output_folder(out: Path, source: Source) -> Path:
    """Named after the file, or a DICOM slide's folder. The digest of the path keeps like-named slides apart."""
    real = source.path.resolve()
    name = re.sub(r"[^\w-]+", "_", real.parent.name if source.dicom_files else source.path.stem).strip("_-")[:48]
    return out / f"{name or 'slide'}-{hashlib.sha256(os.fsencode(real)).hexdigest()[:10]}"
