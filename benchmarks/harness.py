"""What every benchmark shares: timing, memory and the table's rows."""

import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import psutil


@dataclass(frozen=True, kw_only=True)
class Row:
    what: str
    """The feature, its input and the interface."""
    ours: float
    unit: str = "s"
    """With a peer it must be a cost, such as seconds, so that peer / ours is the speed-up."""
    peer_name: str = ""
    peer: float | None = None
    target: str = ""


@dataclass(frozen=True, kw_only=True)
class StudyRow:
    """One study through each interface."""

    what: str
    dicom_s: float
    python_s: float | None
    cli_s: float
    messages_s: float
    cli_mb: float
    worker_mb: float
    results_mb: float
    target: str


def seconds(work: Callable[[], object], *, repeats: int = 3, warm: bool = True) -> float:
    """The median wall time."""
    if warm:
        work()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


@dataclass
class Peak:
    mb: float = 0.0


@contextmanager
def peak_memory(pid: int) -> Iterator[Peak]:
    """The largest resident size of any one process in a tree."""
    root, peak, stop = psutil.Process(pid), Peak(), threading.Event()

    def watch() -> None:
        tree, listed_at = [root], 0.0
        while True:
            try:
                if time.monotonic() > listed_at + 1:  # listing them is costly
                    tree, listed_at = [root, *root.children(recursive=True)], time.monotonic()
                peak.mb = max(peak.mb, *(member.memory_info().rss / 1e6 for member in tree))
            except psutil.NoSuchProcess:
                pass
            if stop.wait(0.03):
                return

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peak
    finally:
        stop.set()
        watcher.join()


def command(*arguments: object) -> tuple[float, float]:
    """Run `coread` once; its wall seconds and peak megabytes."""
    start = time.perf_counter()
    words = [sys.executable, "-m", "node", *map(str, arguments)]
    process = subprocess.Popen(words, stdout=subprocess.DEVNULL)
    with peak_memory(process.pid) as peak:
        if process.wait():
            raise subprocess.CalledProcessError(process.returncode, words)
        elapsed = time.perf_counter() - start
    return elapsed, peak.mb
