"""Each pipeline through the running service, from the first byte sent to the last result."""

import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import chain, count, groupby
from pathlib import Path

from benchmarks import cno, habitat
from benchmarks.curl import post, sender_of, write_body
from benchmarks.harness import Row, peak_memory
from benchmarks.service import SETTLE_S, until_idle, whole_service
from pipelines.alt.phantom import write_phantom as write_thigh
from pipelines.imaging.reading import read_studies
from pipelines.liver.phantom import write_phantom as write_abdomen
from pipelines.registry import load_pipeline, pipeline_names
from pipelines.skin.phantom import write_phantom
from testbed.dcmtk import storescu
from testbed.recorder import Recorder
from testbed.service import Service, eventually

FIRST_SEED = 31_000
REPEATS = 2
LARGE: dict[str, Callable[[Path, int], object]] = {
    "alt": partial(write_thigh, matrix=512),
    "cno": partial(cno.write_pair, stations=2),
    "habitat": partial(habitat.write_pair, volume_ml=1000),
    "liver": partial(write_abdomen, slices=140),
    "skin": partial(write_phantom, count=400),
}


@dataclass(frozen=True)
class Sent:
    uid: str
    files: list[Path]


@dataclass(frozen=True)
class Patient:
    pipeline: str
    size: str
    priors: list[Sent]
    latest: Sent


def run() -> Iterator[Row]:
    cases = [
        (pipeline, size)
        for pipeline in pipeline_names()
        for size in ["usual"] * REPEATS + ["large"] * (pipeline in LARGE)
    ]
    with tempfile.TemporaryDirectory() as name:
        with ProcessPoolExecutor() as pool:
            patients = list(pool.map(partial(_written, Path(name)), cases, count(FIRST_SEED)))
        os.sync()
        # A service for each, or the second would know the studies already.
        both = [list(_rows(Path(name, way), way, patients)) for way in ("DICOM", "HTTP")]
    yield from chain.from_iterable(zip(*both, strict=True))


def _written(folder: Path, case: tuple[str, str], seed: int) -> Patient:
    pipeline, size = case
    (folder := folder / str(seed)).mkdir()
    write = LARGE[pipeline] if size == "large" else load_pipeline(pipeline).write_phantom
    write(folder, seed)
    studies = read_studies([folder])
    *priors, latest = (Sent(one.uid, [each.path for each in one.instances]) for one in studies)
    return Patient(pipeline, size, priors, latest)


def _rows(folder: Path, interface: str, patients: Sequence[Patient]) -> Iterator[Row]:
    arrivals: list[float] = []

    def turnaround(patient: Patient) -> float:
        arrivals.clear()
        start = send(patient.latest, patient.pipeline)
        eventually(lambda: arrivals, what=service.account)  # cheaper than asking the ledger
        jobs = service.settled(patient.latest.uid)
        assert [job.state for job in jobs if job.asked] == ["done"], service.account()
        return arrivals[-1] - start - SETTLE_S

    pacs = Recorder(status=lambda _: arrivals.append(time.perf_counter()) or 0)
    with pacs, whole_service(folder, pacs.address, {}) as service:
        send = _by_http(service, folder) if interface == "HTTP" else partial(_by_dicom, service)
        priors = [prior for patient in patients for prior in patient.priors]
        for prior in priors:
            send(prior, "")
        for prior in priors:
            service.settled(prior.uid)
        until_idle(service)
        for _, group in groupby(patients, lambda patient: (patient.pipeline, patient.size)):
            alike = list(group)
            with peak_memory(service.process.pid) as peak:
                ours = statistics.median(map(turnaround, alike))
            yield Row(what=_described(alike[0]), interface=interface, ours=ours, peak_mb=peak.mb)


def _described(patient: Patient) -> str:
    files, prior = patient.latest.files, ", with a prior" * bool(patient.priors)
    size = f"{len(files)} objects, {sum(file.stat().st_size for file in files) / 1e6:.1f} MB"
    return f"`{patient.pipeline}`, {patient.size} phantom ({size}{prior})"


def _by_dicom(service: Service, study: Sent, pipeline: str) -> float:
    """Gives the time at which it began, as the sender of `_by_http` does."""
    title = service.settings.ae_title_of(pipeline) if pipeline else "COREAD"
    start = time.perf_counter()
    storescu(service.port, *study.files, called=title, options=["--propose-jpeg8"])
    return start


def _by_http(service: Service, folder: Path) -> Callable[[Sent, str], float]:
    root, token = sender_of(service)

    def send(study: Sent, pipeline: str) -> float:
        body = write_body(folder / "body", (file.read_bytes() for file in study.files))
        start = time.perf_counter()
        post([body], "/".join(filter(None, [root, pipeline, "studies"])), token)
        return start

    return send
