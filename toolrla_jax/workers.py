"""Spreading pure-Python work on a stream over processes, in order and in bounded memory."""

import os
import signal
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from multiprocessing import get_context, parent_process
from threading import Thread
from typing import TypeVar

MOST_WORKERS = 3  # The process that reads the stream cannot feed more.

T = TypeVar("T")
U = TypeVar("U")


def in_processes(function: Callable[[T], U], items: Iterator[T]) -> Iterator[U]:
    """`map`, for what can be pickled. If `items` raises, the results of those before still come first."""
    workers = min(os.cpu_count() or 1, MOST_WORKERS)
    pending: deque[Future[U]] = deque()
    with ProcessPoolExecutor(workers, get_context("spawn"), _follow_parent) as pool:
        try:
            for item in items:
                pending.append(pool.submit(function, item))
                if len(pending) > workers + 1:
                    yield pending[0].result()  # Not removed yet, so that its error also comes first below.
                    pending.popleft()
        except Exception:
            yield from (future.result() for future in pending)
            raise
        yield from (future.result() for future in pending)


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and end if it is killed."""

    def watch() -> None:
        if parent := parent_process():
            parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=watch, daemon=True).start()
