"""Chores that run in the background."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from acinar_server.logs import event


@contextmanager
def every(interval_s: float, chore: Callable[[], object], name: str) -> Iterator[None]:
    """Runs `chore` now and then again, until the `with` block ends. A failure is logged, and the next turn retries."""
    stop = threading.Event()

    def repeat() -> None:
        while not stop.is_set():
            try:
                chore()
            except Exception as error:
                event("chore_failed", error, chore=name)
            stop.wait(interval_s)

    threading.Thread(target=repeat, name=name, daemon=True).start()
    try:
        yield
    finally:
        stop.set()
