"""Spreads work that releases the GIL over the cores."""

import math
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")

CORES = (len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()) or 1
_MAX_THREADS = 8
_sharers: list[int] = []
"""For the whole process, since an analysis may start threads of its own."""


def thread_count() -> int:
    return min(max(CORES // math.prod(_sharers), 1), _MAX_THREADS)


@contextmanager
def sharing_cores(analyses: int) -> Iterator[None]:
    """While that many run side by side, more threads would only get in each other's way."""
    _sharers.append(max(analyses, 1))
    try:
        yield
    finally:
        _sharers.pop()


def in_threads(work: Callable[[T], None], items: Iterable[T]) -> None:
    """No thread outlives the call, so the process may still fork."""
    if thread_count() == 1:
        list(map(work, items))
        return
    with ThreadPoolExecutor(thread_count()) as pool:
        list(pool.map(work, items))
