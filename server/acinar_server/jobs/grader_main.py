"""The process in which slides are opened and graded, so that one which crashes a reader takes nothing else down."""

import copy
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, lru_cache, partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from acinar import Grader, Settings
from acinar.analysers import analyser_type
from acinar.analysis import Analyser
from acinar.assays.gleason.findings import Findings
from acinar.core.assays import GLEASON
from acinar.core.errors import AcinarError, EngineError, UsageError
from acinar.core.files import write_whole
from acinar.core.rules import Specimen
from acinar.inference.scan import OnProgress
from acinar.inference.settings import RunSettings
from acinar.reports.writing import write_reports
from acinar.slides.discovery import Source

from acinar_server.jobs.orders import Answer, Order, Postponed, Written
from acinar_server.store.folder import SCORES_NAME
from acinar_server.store.scores import packed_scores
from acinar_server.tether import end_with_parent

# Formats that are whole in one file. Others, such as VMS, are lists of paths, which a caller could point anywhere.
_SELF_CONTAINED = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+", b"\x89PNG", b"\xff\xd8", b"ZISRAWFILE", b"SQLite format 3")
_UNKNOWN_FORMAT = (
    "The file is empty, damaged or in no format that the service takes. Send DICOM, SVS, NDPI, CZI or TIFF."
)


class _MappingGrader(Grader):
    """Keeps the scores of the slide that it examined, which no report holds."""

    scores: bytes | None = None

    @contextmanager
    def examine(self, source: Any, on_progress: OnProgress | None = None) -> Iterator[Findings]:
        with super().examine(source, on_progress) as findings:
            self.scores = packed_scores(findings)
            yield findings


def _grade(order: Order, loaded: _MappingGrader, on_progress: OnProgress) -> None:
    grader = copy.copy(loaded)  # shares the model and its engine
    grader.settings = replace(
        loaded.settings, guideline=order.guideline, mpp=order.mpp, raise_engine_errors=order.wait_for_engine
    )
    if refusal := _refusal(order):
        write_reports(Findings(grader.not_graded(order.files[0], refusal), {}), grader.model.manifest, order.out)
    elif grader.grade(_source(order), order.out, on_progress).status == "graded" and grader.scores:
        write_whole(order.out / SCORES_NAME, grader.scores)


def _analyse(order: Order, loaded: Analyser[Any, Any], on_progress: OnProgress) -> None:
    analyser = copy.copy(loaded)
    analyser.settings = replace(loaded.settings, mpp=order.mpp, raise_engine_errors=order.wait_for_engine)
    if not (refusal := _refusal(order)):
        try:
            analyser.options = analyser.options_type.from_text(order.options, order.attachments)
            analyser.analyse(_source(order), order.out, on_progress)
            return
        except UsageError as error:  # the caller's choices do not fit the slide, which no other try would change
            refusal = str(error)
    analyser.refuse(_source(order), refusal, order.out)


def _source(order: Order) -> Source:
    return Source(order.files[0], order.files if order.is_dicom else ())


def _refusal(order: Order) -> str | None:
    if order.refusal or order.is_dicom:
        return order.refusal
    with order.files[0].open("rb") as file:
        # An .mrxs file is a JPEG, but only of a preview.
        is_whole = file.read(16).startswith(_SELF_CONTAINED) and order.files[0].suffix != ".mrxs"
    return None if is_whole else _UNKNOWN_FORMAT


def main(worker: "Connection[Any, Any]") -> None:
    given = worker.recv()

    @lru_cache(len(Specimen))
    def grader_for(specimen: Specimen, promoted: Path | None) -> _MappingGrader:
        return _MappingGrader(Settings(**given | {"specimen": specimen, "model": promoted or given["model"]}))

    @cache
    def analyser_for(assay: str, models: Path | None) -> Analyser[Any, Any]:
        return analyser_type(assay)(RunSettings(**given | {"model": models}))

    answer: Answer
    while True:
        order: Order = worker.recv()
        try:
            if order.assay == GLEASON:
                work = partial(_grade, order, grader_for(order.specimen, order.model))
            else:
                work = partial(_analyse, order, analyser_for(order.assay, order.model))
            worker.send(0.0)  # only from here on is a crash the slide's doing
            work(worker.send)
            answer = Written()
        except AcinarError as error:
            answer = Postponed(str(error), by_engine=isinstance(error, EngineError))
        except OSError as error:
            answer = Postponed(f"{error.strerror or type(error).__name__}.")
        worker.send(answer)


if __name__ == "__main__":
    end_with_parent()
    main(Connection(int(sys.argv[1])))
