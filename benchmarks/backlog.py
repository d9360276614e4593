"""The service under a backlog: many studies at once, and one enormous study."""

import os
import resource
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pydicom import dcmread
from pydicom.uid import generate_uid
from sqlalchemy import func, select, update
from threadpoolctl import threadpool_limits

from benchmarks.harness import Row, command, peak_memory
from benchmarks.service import SETTLE_S, until_idle, whole_service
from node.analysis.offline import analyse_studies
from node.config import Settings
from node.ledger.schema.deliveries import DeliveryRow, DeliveryState
from node.ledger.schema.jobs import JobRow, ResultRow
from node.ledger.schema.studies import StudyRow
from pipelines.imaging.reading import read_studies
from pipelines.parallel import CORES, sharing_cores
from pipelines.registry import load_pipeline, pipeline_names
from testbed import DATA
from testbed.dcmtk import ENVIRONMENT, storescu, tool
from testbed.ports import free_port
from testbed.service import Service

FIRST_SEED = 9000
PATIENTS = 100
_PROGRESS = select(
    select(func.count()).where(JobRow.asked, JobRow.finished_at.is_not(None)).scalar_subquery(),
    select(func.count()).where(DeliveryRow.state == DeliveryState.PENDING).scalar_subquery(),
)


@dataclass(frozen=True)
class Patient:
    pipeline: str
    folder: Path
    studies: dict[str, list[Path]]
    """Each study's files by its UID, the oldest first."""


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_mb: float
    senders_cpu_s: float


def run() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        yield from full_queue(Path(name, "queue"))
        for count in (1000, 10_000):
            yield huge_study(Path(name, f"huge-{count}"), count)


def written_phantom(folder: Path, number: int) -> Patient:
    names = pipeline_names()
    name, phantom = names[number % len(names)], folder / f"phantom{number}"
    phantom.mkdir(parents=True)
    load_pipeline(name).write_phantom(phantom, FIRST_SEED + number)
    studies = {one.uid: [each.path for each in one.instances] for one in read_studies([phantom])}
    return Patient(name, phantom, studies)


def full_queue(folder: Path) -> Iterator[Row]:
    numbers = range(PATIENTS + len(pipeline_names()))
    with ProcessPoolExecutor() as pool:
        written = list(pool.map(partial(written_phantom, folder), numbers))
    os.sync()
    patients, warming = written[:PATIENTS], written[PATIENTS:]
    on_one_core(folder, warming)
    analyses_s = on_one_core(folder, patients)
    settled = worked_off(folder / "settled", patients, while_arriving=False)
    arriving = worked_off(folder / "arriving", patients, while_arriving=True)
    for start, ours, peer_name, cpu_s in (
        ("settling together", settled, "Analyses", analyses_s),
        ("the first image", arriving, "Analyses", analyses_s),
        ("the first image", arriving, "Analyses and senders", analyses_s + arriving.senders_cpu_s),
    ):
        yield Row(
            what=f"{PATIENTS} mixed phantoms, from {start} to the last result",
            interface="DICOM",
            ours=ours.seconds,
            peer_name=f"{peer_name}, over the cores",
            peer=cpu_s / CORES,
            target="≥ 0.8×",
            peak_mb=ours.peak_mb,
        )
    yield analysed_together(folder, [one for one in patients if one.pipeline == "habitat"])


def on_one_core(out: Path, patients: Sequence[Patient]) -> float:
    """The seconds from files to results, one after another."""
    settings, start = Settings(data_dir=out / "offline"), time.perf_counter()
    with sharing_cores(CORES), threadpool_limits(1):
        for patient in patients:
            studies = read_studies([patient.folder])
            list(analyse_studies(settings, studies, out, pipeline=patient.pipeline))
    return time.perf_counter() - start


def analysed_together(out: Path, patients: Sequence[Patient]) -> Row:
    name, folders = patients[0].pipeline, (patient.folder for patient in patients)
    options = ("--pipeline", name, "--out", out, "--data-dir", out / "offline")
    ours, peak_mb = command("analyze", *folders, *options)
    return Row(
        what=f"`coread analyze`, {len(patients)} `{name}` phantoms with their priors",
        interface="CLI",
        ours=ours,
        peer_name="Analyses, over the cores",
        peer=on_one_core(out, patients) / CORES,
        peak_mb=peak_mb,
    )


def worked_off(folder: Path, patients: Sequence[Patient], *, while_arriving: bool) -> Run:
    def push(patient: Patient) -> None:
        *priors, latest = patient.studies.values()
        asking = service.settings.ae_title_of(patient.pipeline)
        for title, files in (*(("COREAD", prior) for prior in priors), (asking, latest)):
            storescu(service.port, *files, called=title, options=["--propose-jpeg8"])

    settle_s = SETTLE_S if while_arriving else 3600
    with _discarding_pacs() as pacs, whole_service(folder, pacs, {}, settle_s) as service:
        until_idle(service)
        with peak_memory(service.process.pid) as peak:
            start, before_s = time.time(), _children_cpu_s()
            with ThreadPoolExecutor(4) as senders:
                list(senders.map(push, patients))
            senders_cpu_s = _children_cpu_s() - before_s
            if not while_arriving:
                until_idle(service)
                start = time.time()
                with service.ledger.write() as tx:
                    tx.execute(update(StudyRow).values(route_at=tx.now))
            while _unfinished(service, len(patients)):
                time.sleep(0.2)
            elapsed = time.time() - start
        assert len(service.rows(JobRow, state="done", asked=True, is_current=True)) == len(patients)
        assert len(service.rows(DeliveryRow, state="delivered")) == len(service.rows(ResultRow))
    return Run(elapsed, peak.mb, senders_cpu_s)


def _unfinished(service: Service, jobs: int) -> bool:
    with service.ledger.engine.connect() as connection:
        ended, unsent = connection.execute(_PROGRESS).one()
    return ended < jobs or unsent > 0


@contextmanager
def _discarding_pacs() -> Iterator[str]:
    """Its address. A real PACS would not take its time from the service's cores."""
    words = [tool("storescp"), "--ignore", str(port := free_port())]
    with subprocess.Popen(words, env=ENVIRONMENT) as process:
        try:
            yield f"PACS@127.0.0.1:{port}"
        finally:
            process.kill()


def _children_cpu_s() -> float:
    """Of those that have ended."""
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def huge_study(folder: Path, count: int) -> Row:
    (folder / "study").mkdir(parents=True)
    image = dcmread(min((DATA / "liver-ct/HCC_007").iterdir()))
    image.Rows = image.Columns = 64
    image.PixelData = image.PixelData[: 64 * 64 * 2]
    for number in range(count):
        image.SOPInstanceUID = image.file_meta.MediaStorageSOPInstanceUID = generate_uid()
        image.ImagePositionPatient = [0, 0, number]
        image.save_as(folder / "study" / f"{number}.dcm")
    with (
        Service(folder / "service", only=("receiver", "scheduler")) as service,
        peak_memory(service.process.pid) as peak,
    ):
        start = time.perf_counter()
        service.push(folder / "study")
        service.settled(image.StudyInstanceUID)
        elapsed = time.perf_counter() - start
        assert service.study(image.StudyInstanceUID).instance_count == count
    what = f"One study of {count:,} small CT images, received and routed"
    return Row(what=what, interface="DICOM", ours=elapsed, target="flat memory", peak_mb=peak.mb)
