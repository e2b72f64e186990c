"""Running work on all cores with bounded memory and a fixed order of results."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Answer = TypeVar("Answer")


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def ordered_map(
    work: Callable[[Item], Answer], items: Iterable[Item], threads: int, on_exit: Callable[[], None] = lambda: None
) -> Generator[Answer, None, None]:
    """Like `map`. Stops at the first error, without starting the work that is still waiting.

    `on_exit` is called before waiting for the work under way, so that it can tell long work to give up.
    """
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[Answer]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 4 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        on_exit()
        pool.shutdown(cancel_futures=True)
