"""The service under a backlog of studies, and its monitor over a long history."""

import os
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import httpx
from sqlalchemy import func, select, update
from threadpoolctl import threadpool_limits

from benchmarks.harness import Row, seconds
from benchmarks.serving import Patient, discarding_pacs, until_idle, whole_service
from node.admin.accounts import add_token
from node.analysis.offline import analyse_studies
from node.config import Settings
from node.ledger.schema.deliveries import DeliveryRow, DeliveryState
from node.ledger.schema.jobs import JobRow, ResultRow
from node.ledger.schema.monitor import Access
from node.ledger.schema.studies import StudyRow
from pipelines.imaging.reading import read_studies
from pipelines.parallel import CORES, sharing_cores
from pipelines.registry import load_pipeline, pipeline_names
from testbed.history import USUAL_STATES, fill_history
from testbed.service import Service

FIRST_SEED = 9000
PATIENTS = 100
JOBS = 100_000
PAGES = (
    *("/", "/?span=30d", "/studies", "/studies?view=unwanted", "/studies/777", "/jobs"),
    *(f"/jobs?view={view}" for view in ("done", "queued", "failed", "undelivered", "unmarked")),
    *(f"/{page}?q={words}" for page in ("studies", "jobs") for words in ("maple 123", "nobody")),
    *("/review", "/models", "/intake", "/setup", "/audit", "/api/status", "/metrics"),
)
_PROGRESS = select(
    select(func.count()).where(JobRow.asked, JobRow.finished_at.is_not(None)).scalar_subquery(),
    select(func.count()).where(DeliveryRow.state == DeliveryState.PENDING).scalar_subquery(),
)


def run() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        yield backlog(Path(name, "backlog"), PATIENTS)
        yield slowest_page(Path(name, "monitor"))


def backlog(folder: Path, count: int) -> Row:
    numbers = range(count + len(pipeline_names()))
    with ProcessPoolExecutor() as pool:
        written = list(pool.map(partial(_written_phantom, folder), numbers))
    os.sync()
    patients, warming = written[:count], written[count:]
    _on_one_core(folder, warming)
    return Row(
        what=f"{count} mixed phantoms, from settling together to the last result",
        ours=_worked_off(folder / "service", patients),
        peer_name="The analyses alone",
        peer=2 * _on_one_core(folder, patients[::2]) / CORES,
        target="≥ 0.8×",
    )


def _written_phantom(folder: Path, number: int) -> Patient:
    names = pipeline_names()
    name, phantom = names[number % len(names)], folder / f"phantom{number}"
    phantom.mkdir(parents=True)
    load_pipeline(name).write_phantom(phantom, FIRST_SEED + number)
    return Patient.of(name, phantom)


def _on_one_core(out: Path, patients: Sequence[Patient]) -> float:
    """The seconds from files to results, one after another."""
    settings, start = Settings(data_dir=out / "offline"), time.perf_counter()
    with sharing_cores(CORES), threadpool_limits(1):
        for patient in patients:
            studies = read_studies([patient.folder])
            list(analyse_studies(settings, studies, out, pipeline=patient.pipeline))
    return time.perf_counter() - start


def _worked_off(folder: Path, patients: Sequence[Patient]) -> float:
    def push(patient: Patient) -> None:
        for uid in patient.studies:
            patient.push(service, uid)

    with discarding_pacs() as pacs, whole_service(folder, {"pacs": pacs}, 3600) as service:
        with ThreadPoolExecutor(4) as senders:
            list(senders.map(push, patients))
        until_idle(service)
        start = time.time()
        with service.ledger.write() as tx:
            tx.execute(update(StudyRow).values(route_at=tx.now))
        while _unfinished(service, len(patients)):
            time.sleep(0.2)
        elapsed = time.time() - start
        assert len(service.rows(JobRow, state="done", asked=True, is_current=True)) == len(patients)
        assert len(service.rows(DeliveryRow, state="delivered")) == len(service.rows(ResultRow))
    return elapsed


def _unfinished(service: Service, jobs: int) -> bool:
    with service.ledger.engine.connect() as connection:
        ended, unsent = connection.execute(_PROGRESS).one()
    return ended < jobs or unsent > 0


def slowest_page(folder: Path, jobs: int = JOBS) -> Row:
    service = Service(folder, send_to="PACS@127.0.0.1:1", only=["monitor"])
    service.ledger.upgrade()
    fill_history(service.ledger, jobs, states=USUAL_STATES | {"queued": 500})
    token = add_token(service.ledger, "benchmark", "benchmark", Access.ADMIN)
    headers = {"Authorization": f"Bearer {token}"}
    with service, httpx.Client(base_url=service.settings.monitor.url, headers=headers) as web:
        slowest = max(seconds(lambda at=at: web.get(at).raise_for_status()) for at in PAGES)
    what = f"The slowest of {len(PAGES)} monitor pages, with {jobs:,} jobs"
    return Row(what=what, ours=1000 * slowest, unit="ms", target="< 200 ms")
