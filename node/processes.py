"""Spreads a command's work over processes, where threads would take turns."""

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
from pipelines.parallel import CORES

Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]

PROCESSES = min(CORES, 4)
"""By default. More would run short of memory, or only wait for the PACS."""


@contextmanager
def parallel_map(processes: int, *, chunksize: int = 1) -> Iterator[Map]:
    """It forks, to share the imports, so enter it before any thread, lock or socket exists."""
    if processes <= 1:
        yield map
        return
    pool = ProcessPoolExecutor(processes, multiprocessing.get_context("fork"), _follow_parent)
    try:
        pool.submit(int)  # the first task forks them all
        yield partial(pool.map, chunksize=chunksize)
    except BrokenExecutor:
        raise InputError("A process was killed, perhaps for memory; run it again") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _follow_parent() -> None:
    """Ctrl-C is the parent's to handle, and none of these may outlive it."""

    def follow() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=follow, daemon=True).start()
