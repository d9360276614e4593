"""Spreads work that releases the GIL over the cores."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

CORES = (len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()) or 1
_MOST_THREADS = 8
_sharers = ContextVar("sharers", default=1)


def thread_count() -> int:
    return min(max(CORES // _sharers.get(), 1), _MOST_THREADS)


@contextmanager
def sharing_cores(analyses: int) -> Iterator[None]:
    """While that many run side by side, more threads would only get in each other's way."""
    token = _sharers.set(_sharers.get() * max(analyses, 1))
    try:
        yield
    finally:
        _sharers.reset(token)


def in_threads(work: Callable[[T], None], items: Iterable[T]) -> None:
    """No thread outlives the call, so the process may still fork."""
    if thread_count() == 1:
        list(map(work, items))
        return
    with ThreadPoolExecutor(thread_count()) as pool:
        list(pool.map(work, items))
