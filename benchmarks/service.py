"""The service as a whole: start-up, idling, and the cost around an analysis."""

import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil
from pydicom import dcmread
from pydicom.uid import generate_uid

from benchmarks.harness import Row, command, peak_memory
from pipelines.parallel import CORES
from testbed import DATA
from testbed.recorder import Recorder
from testbed.service import Service, broker, eventually

SETTLE_S = 0.5


def run() -> Iterator[Row]:
    helps = [command("--help") for _ in range(5)]
    seconds, peak_mb = sorted(helps)[2]
    yield Row(
        what="`coread --help`", interface="CLI", ours=seconds, target="0.3 s", peak_mb=peak_mb
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for kind in ("embedded", "redis"):
            with broker(kind) as work:
                yield from lone_studies(folder / kind, kind, work)


def whole_service(folder: Path, pacs: str, work: dict, settle_s: float = SETTLE_S) -> Service:
    work = work | {"workers": CORES}
    return Service(folder, only=(), send_to=pacs, work=work, routing={"settle_s": settle_s})


def busy_share(service: Service, seconds: float) -> float:
    root = psutil.Process(service.process.pid)
    tree = [root, *root.children(recursive=True)]
    before = sum(sum(process.cpu_times()[:2]) for process in tree)
    time.sleep(seconds)
    return (sum(sum(process.cpu_times()[:2]) for process in tree) - before) / seconds


def until_idle(service: Service) -> None:
    eventually(lambda: busy_share(service, 1) < 0.1)


def thigh_copy(folder: Path) -> str:
    """The real thigh study under a new Study Instance UID."""
    folder.mkdir(parents=True)
    study_uid = generate_uid()
    for number, path in enumerate(sorted((DATA / "sarcoma-thigh").glob("*/*/*"))):
        dataset = dcmread(path)
        dataset.StudyInstanceUID = study_uid
        dataset.save_as(folder / f"{number}.dcm")
    return study_uid


def lone_studies(folder: Path, kind: str, work: dict) -> Iterator[Row]:
    arrivals: list[float] = []
    uids = [thigh_copy(folder / f"study-{number}") for number in range(7)]

    def turnaround(number: int) -> tuple[float, float]:
        """From the end of the quiet period to the first result, and the analysis within that."""
        arrivals.clear()
        service.push(folder / f"study-{number}")
        time.sleep(SETTLE_S / 2)
        settled_at = service.study(uids[number]).route_at
        eventually(lambda: arrivals)
        (job,) = service.settled(uids[number])
        return arrivals[0] - settled_at, job.finished_at - job.started_at

    pacs = Recorder(status=lambda _: arrivals.append(time.time()) or 0)
    with pacs, whole_service(folder / "service", pacs.address, work) as service:
        until_idle(service)
        with peak_memory(service.process.pid) as peak:
            turnaround(0)
        times = [turnaround(number) for number in range(1, 6)]
        idle = busy_share(service, 20)
        service.stop()
        start = time.perf_counter()
        service.start()
        ready_s = time.perf_counter() - start
        first_s, _ = turnaround(6)
    warm_s = statistics.median(total for total, _ in times)
    around_s = statistics.median(total - analysis for total, analysis in times)
    for what, value, unit, target in (
        ("Service ready", ready_s, "s", "5 s"),
        ("Idle service, all processes", 100 * idle, "% of a core", "2%"),
        ("Thigh study, settled to first result", warm_s, "s", ""),
        ("The same, less the analysis", around_s, "s", "0.3 s"),
        ("The same, pushed right after a restart", first_s, "s", "warm + 2 s"),
    ):
        yield Row(
            what=f"{what} ({kind} broker)",
            interface="DICOM",
            ours=value,
            unit=unit,
            target=target,
            peak_mb=peak.mb if value is warm_s else None,
        )
