"""Going through the slides that a command was given."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from acinar.core.errors import InputError
from acinar.slides.discovery import Source, find_slides


def slides_in(paths: Sequence[Path], mpp: float | None) -> list[Source]:
    sources = find_slides(paths, pictures=mpp is not None)
    if not sources:
        raise InputError("No slides were found in the folders given.")
    return sources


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
