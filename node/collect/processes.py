"""Processes that pseudonymise, since in threads pydicom and the fetch would take turns."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

from pipelines.errors import InputError

Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]

_MOST_PROCESSES = 4
"""More would only wait for the PACS."""


@contextmanager
def parallel_map() -> Iterator[Map]:
    """It forks, to share the imports, so enter it before any thread, lock or socket exists."""
    count, context = min(os.cpu_count() or 1, _MOST_PROCESSES), multiprocessing.get_context("fork")
    with ProcessPoolExecutor(count, context, initializer=_follow_parent) as pool:
        pool.submit(int)  # the first task forks them all
        try:
            yield partial(pool.map, chunksize=8)
        except BrokenExecutor:
            raise InputError("A process was killed, perhaps for memory; run it again") from None


def _follow_parent() -> None:
    """Ctrl-C is the parent's to handle, and none of these may outlive it."""

    def follow() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=follow, daemon=True).start()
