"""The process in which slides are opened and graded, so that one which crashes a reader takes nothing else down."""

import copy
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from acinar import Grader, Settings
from acinar.assays.gleason.findings import Findings
from acinar.core.errors import AcinarError, EngineError
from acinar.core.files import write_whole
from acinar.core.rules import Specimen
from acinar.inference.engine import Engine, Run
from acinar.inference.scan import OnProgress
from acinar.reports.writing import write_reports
from acinar.slides.discovery import Source

from acinar_server.jobs.orders import Answer, Order, Postponed, Written
from acinar_server.store.folder import SCORES_NAME
from acinar_server.store.scores import packed_scores
from acinar_server.tether import end_with_parent

# Formats that are whole in one file. Others, such as VMS, are lists of paths, which a caller could point anywhere.
_SELF_CONTAINED = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+", b"\x89PNG", b"\xff\xd8", b"ZISRAWFILE", b"SQLite format 3")
_UNKNOWN_FORMAT = "The file is empty, damaged or in no format that the service takes. Send DICOM, SVS, NDPI or TIFF."


class _EngineDownError(AcinarError):
    """Gets past `Grader`, which would turn an `EngineError` into a final not_graded result."""


@dataclass(frozen=True)
class _AwaitedEngine:
    engine: Engine

    @property
    def threads(self) -> int:
        return self.engine.threads

    @contextmanager
    def for_slide(self) -> Iterator[Run]:
        try:
            with self.engine.for_slide() as run:
                yield run
        except EngineError as error:
            raise _EngineDownError(str(error)) from error

    def close(self) -> None:
        self.engine.close()


class _MappingGrader(Grader):
    """Keeps the scores of the slide that it examined, which no report holds."""

    scores: bytes | None = None

    @contextmanager
    def examine(self, source: Any, on_progress: OnProgress | None = None) -> Iterator[Findings]:
        with super().examine(source, on_progress) as findings:
            self.scores = packed_scores(findings)
            yield findings


def carry_out(order: Order, loaded: _MappingGrader, on_progress: OnProgress) -> None:
    on_progress(0.0)  # only from here on is a crash the slide's doing
    grader = copy.copy(loaded)  # shares the model and its engine
    grader.settings = replace(loaded.settings, guideline=order.guideline, mpp=order.mpp)
    if order.wait_for_engine:
        grader.engine = _AwaitedEngine(loaded.engine)
    source, refusal = Source(order.files[0], order.files if order.is_dicom else ()), order.refusal
    if not refusal and not order.is_dicom:
        with source.path.open("rb") as file:
            # An .mrxs file is a JPEG, but only of a preview.
            is_whole = file.read(16).startswith(_SELF_CONTAINED) and source.path.suffix != ".mrxs"
        refusal = None if is_whole else _UNKNOWN_FORMAT
    if refusal:
        write_reports(Findings(grader.not_graded(source.path, refusal), {}), grader.model.manifest, order.out)
    elif grader.grade(source, order.out, on_progress).status == "graded" and grader.scores:
        write_whole(order.out / SCORES_NAME, grader.scores)


def main(worker: "Connection[Any, Any]") -> None:
    settings = Settings(**worker.recv())

    @lru_cache(len(Specimen))
    def grader_for(specimen: Specimen, promoted: Path | None) -> _MappingGrader:
        return _MappingGrader(replace(settings, specimen=specimen, model=promoted or settings.model))

    answer: Answer
    while True:
        order: Order = worker.recv()
        try:
            carry_out(order, grader_for(order.specimen, order.promoted_model), worker.send)
            answer = Written()
        except AcinarError as error:
            answer = Postponed(str(error), by_engine=isinstance(error, _EngineDownError))
        except OSError as error:
            answer = Postponed(f"{error.strerror or type(error).__name__}.")
        worker.send(answer)


if __name__ == "__main__":
    end_with_parent()
    main(Connection(int(sys.argv[1])))
