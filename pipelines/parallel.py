"""Spreads work over the cores.

`in_threads` is for an analysis, `parallel_map` for a command that goes through many files or
studies, and `map_cores` for training, which reports its progress.
"""

import math
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from pipelines.errors import InputError

T = TypeVar("T")
R = TypeVar("R")
Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]

CORES = (len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()) or 1
PROCESSES = min(CORES, 4)
"""By default. More would run short of memory, or only wait for the PACS."""

_MAX_THREADS = 8
_sharers: list[int] = []
"""For the whole process, since an analysis may start threads of its own."""


def thread_count() -> int:
    """How many threads one analysis may use now."""
    return min(max(CORES // math.prod(_sharers), 1), _MAX_THREADS)


@contextmanager
def sharing_cores(analyses: int) -> Iterator[None]:
    """Divides `thread_count` among that many analyses, which run side by side."""
    _sharers.append(max(analyses, 1))
    try:
        yield
    finally:
        _sharers.pop()


def in_threads(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Maps work that releases the GIL. No thread outlives the call, so the process may fork."""
    if thread_count() == 1:
        return list(map(work, items))
    with ThreadPoolExecutor(thread_count()) as pool:
        return list(pool.map(work, items))


@contextmanager
def parallel_map(processes: int, *, chunksize: int = 1) -> Iterator[Map]:
    """Gives a `map` that runs in forked processes, which share this one's imports.

    Enter it before any thread, lock or socket exists.
    """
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


def map_cores(
    work: Callable[[T], R],
    items: Sequence[T],
    *,
    stage: str,
    progress: Callable[[str, int, int], None],
    threads: bool = False,
) -> list[R]:
    """Maps `work` with joblib, and tells `progress` of each result.

    `threads` suits work that releases the GIL. Otherwise `work` is copied to other processes, so it
    must not refer to a `Task`. `LOKY_MAX_CPU_COUNT` caps the cores; at 1 all runs in this process.
    """
    from joblib import Parallel, cpu_count, delayed

    progress(stage, 0, len(items))
    pool = Parallel(
        n_jobs=max(1, min(cpu_count(), len(items))),
        prefer="threads" if threads else "processes",
        return_as="generator",
        max_nbytes=None,
    )
    results = []
    for result in pool(delayed(work)(item) for item in items):
        results.append(result)
        progress(stage, len(results), len(items))
    return results
