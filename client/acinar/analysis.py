"""The way from a slide on disk to an assay's result and files. An assay supplies only `examine`."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import ClassVar, Generic, Self, TypeVar, get_args

from pydantic import ConfigDict, ValidationError

from acinar.core.assays import TITLES
from acinar.core.errors import AcinarError, EngineError, InputError, SlideError, UsageError
from acinar.core.files import path_text
from acinar.core.result import AssayResult, Record
from acinar.core.stored import describe
from acinar.inference.model import Model, find_models
from acinar.inference.scan import Infer, OnProgress
from acinar.inference.settings import RunSettings, open_engine
from acinar.reports.geojson import Feature, collection
from acinar.reports.html import render
from acinar.reports.writing import Content, write_result
from acinar.slides.discovery import Source, find_slide
from acinar.slides.opening import check_given_mpp, open_slide
from acinar.slides.slide import Slide


class Options(Record):
    """An assay's own choices. Each is text, a number, a switch or the `Path` of a file, and has a default."""

    model_config = ConfigDict(extra="forbid")

    @classmethod
    def file_options(cls) -> list[str]:
        return [
            name for name, spec in cls.model_fields.items() if Path in (spec.annotation, *get_args(spec.annotation))
        ]

    @classmethod
    def from_text(cls, texts: Mapping[str, str], files: Mapping[str, Path] | None = None) -> Self:
        """For a remote caller, who may send a file but never name one."""
        if unknown := set(texts) - set(cls.model_fields):
            known = ", ".join(cls.model_fields) or "none"
            raise UsageError(f"The assay has no option named {min(unknown)!r}. It has: {known}.")
        if named := set(texts) & set(cls.file_options()):
            raise UsageError(f"The option {min(named)} takes a file, which must be attached.")
        try:
            return cls.model_validate({**texts, **(files or {})})
        except ValidationError as error:
            raise UsageError(f"The assay's options are not valid: {describe(error)}.") from None


OptionsT = TypeVar("OptionsT", bound=Options)
ResultT = TypeVar("ResultT", bound=AssayResult)


@dataclass(frozen=True)
class Attempt(Generic[ResultT]):
    source: Source
    result: ResultT  # marked as analysed, with its models and engines, for the assay to fill in
    infer: Mapping[str, Infer]  # by model
    threads: int
    on_progress: OnProgress
    held: ExitStack  # closed once the files are written
    folder: Path  # for files too large to hold in memory; all that is written here joins the result


@dataclass(frozen=True)
class Outputs(Generic[ResultT]):
    result: ResultT
    page_values: Mapping[str, object] = field(default_factory=dict)  # for the assay's template
    features: Iterable[Feature] = ()
    files: Mapping[str, Content] = field(default_factory=dict)


class Analyser(ABC, Generic[OptionsT, ResultT]):
    """Loads an assay's models once, and analyses any number of slides with them."""

    assay: ClassVar[str]
    template: ClassVar[str] = "assay.html"
    model_classes: ClassVar[Mapping[str, Sequence[str]]] = {}
    file_patterns: ClassVar[Sequence[str]] = ()  # of all that may be in `Outputs.files`
    options_type: type[OptionsT]
    result_type: type[ResultT]

    def __init__(self, settings: RunSettings | None = None, options: OptionsT | None = None) -> None:
        self.settings, self.options = settings or RunSettings(), options or self.options_type()
        check_given_mpp(self.settings.mpp)
        self.models = self.load_models()
        self.engines = {name: open_engine(model, self.settings) for name, model in self.models.items()}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for engine in self.engines.values():
            engine.close()

    def load_models(self) -> dict[str, Model]:
        return find_models(self.model_classes, self.settings.model)

    @abstractmethod
    def examine(self, attempt: Attempt[ResultT]) -> Outputs[ResultT]:
        """Raises `InputError` to refuse the slide."""

    @classmethod
    def display_slide(cls, source: Source, mpp: float | None, options: OptionsT) -> Slide:
        """What a viewer shows under the outlines, in the same pixels."""
        return open_slide(source, mpp)

    def analyse(
        self, source: Source | str | Path, out: Path | None = None, on_progress: OnProgress | None = None
    ) -> ResultT:
        """Analyse one slide, and write its files to the folder `out`. An input at fault gives a refused result."""
        source = source if isinstance(source, Source) else find_slide(source)
        try:
            with ExitStack() as held:
                runs = {name: held.enter_context(engine.for_slide()) for name, engine in self.engines.items()}
                started = {"status": "analysed", "engines": {name: run.record for name, run in runs.items()}}
                attempt = Attempt(
                    source,
                    self._blank(source, None).model_copy(update=started),
                    {name: run.infer for name, run in runs.items()},
                    max((engine.threads for engine in self.engines.values()), default=self.settings.cpu_threads),
                    on_progress or (lambda _: None),
                    held,
                    Path(held.enter_context(_scratch_beside(out))),
                )
                outputs = self.examine(attempt)
                streamed = {path.name: path.rename for path in attempt.folder.iterdir()}
                return self._written(replace(outputs, files={**outputs.files, **streamed}), self.template, out)
        except InputError as error:
            reason = str(error)
        except Exception as error:
            reason = reason_to_refuse(error, self.settings)
        return self.refuse(source, reason, out)

    def refuse(self, source: Source, reason: str, out: Path | None) -> ResultT:
        return self._written(Outputs(self._blank(source, reason)), Analyser.template, out)

    def _blank(self, source: Source, reason: str | None) -> ResultT:
        return self.result_type(
            acinar_version=version("acinar"),
            source=path_text(source.path),
            assay=self.assay,
            status="refused",
            reason=reason,
            models={name: model.record for name, model in self.models.items()},
        )

    def _written(self, outputs: Outputs[ResultT], template: str, out: Path | None) -> ResultT:
        if out:
            manifests = {name: model.manifest for name, model in self.models.items()}
            values = {"result": outputs.result, "assay_title": TITLES[self.assay], "manifests": manifests}
            report = render(template, "acinar.reports", **values, **outputs.page_values)
            files = {"report.html": report, "regions.geojson": collection(outputs.features), **outputs.files}
            write_result(out, outputs.result, files, self.file_patterns)
        return outputs.result


def _scratch_beside(out: Path | None) -> TemporaryDirectory[str]:
    """On the same disk, so that its files can be moved in."""
    if out:
        out.parent.mkdir(parents=True, exist_ok=True)
    return TemporaryDirectory(".partial", ".", out.parent if out else None)


def reason_to_refuse(error: Exception, settings: RunSettings) -> str:
    """One odd slide must not stop a batch. Raises `error` again if the next slide would fare no better."""
    if isinstance(error, SlideError) or (isinstance(error, EngineError) and not settings.raise_engine_errors):
        return str(error)
    if isinstance(error, AcinarError | OSError) or os.environ.get("ACINAR_DEBUG"):
        raise error
    return f"Acinar failed on this slide ({type(error).__name__}). Please report it; ACINAR_DEBUG=1 shows where."
