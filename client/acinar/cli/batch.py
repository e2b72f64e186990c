"""Going through the slides that a command was given."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import typer

from acinar.core.errors import InputError
from acinar.slides.discovery import Source, find_slides

if TYPE_CHECKING:
    from acinar.analysis import Analyser
    from acinar.inference.scan import OnProgress

ResultT = TypeVar("ResultT")


def slides_in(paths: Sequence[Path], mpp: float | None) -> list[Source]:
    sources = find_slides(paths, pictures=mpp is not None)
    if not sources:
        raise InputError("No slides were found in the folders given.")
    return sources


def each_result(
    work: Callable[[Source, Path, "OnProgress"], ResultT], sources: Sequence[Source], out: Path, assay: str = ""
) -> Iterator[tuple[Source, Path, ResultT]]:
    """Gives each slide its folder under `out`, and shows the progress."""
    from acinar.grader import output_folder  # `acinar submit` needs no engine

    out.mkdir(parents=True, exist_ok=True)
    for number, source in enumerate(sources, 1):
        folder = output_folder(out, source, assay)
        with progress(f"Slide {number} of {len(sources)}") as on_progress:
            result = work(source, folder, on_progress)
        yield source, folder, result


def analyse_all(analyser: "Analyser[Any, Any]", sources: Sequence[Source], out: Path) -> None:
    """Prints one line for each slide, and ends the command with status 1 if any was refused."""
    all_well = True
    with analyser:
        for _, folder, result in each_result(analyser.analyse, sources, out, analyser.assay):
            print(folder / "report.html", result.headline, *filter(None, [result.reason]), sep="\t", flush=True)
            all_well &= result.status == "analysed"
    raise typer.Exit(0 if all_well else 1)


@contextmanager
def progress(what: str) -> Iterator[Callable[[float], None]]:
    """A bar on a terminal, and one line otherwise. `what` must not name a file: that may name a patient."""
    if not sys.stderr.isatty():
        print(what, file=sys.stderr, flush=True)
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(what, total=1)
        yield lambda done: bar.update(task, completed=done)
