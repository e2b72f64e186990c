"""Waking the watchers of a job at once when this process changes it. Changes by others are found by polling."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Changes:
    def __init__(self) -> None:
        self._watchers: dict[threading.Event, str] = {}

    @contextmanager
    def of(self, job_id: str) -> Iterator[threading.Event]:
        self._watchers[changed := threading.Event()] = job_id
        try:
            yield changed
        finally:
            del self._watchers[changed]

    def announce(self, job_id: str) -> None:
        for changed, watched in self._watchers.copy().items():
            if watched == job_id:
                changed.set()
