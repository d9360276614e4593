"""Each pipeline's studies through the service, Python and the command line."""

import os
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import coread
from benchmarks.harness import StudyRow, command, peak_memory, seconds
from benchmarks.inputs import CASES, Case
from benchmarks.serving import SETTLE_S, Patient, discarding_pacs, until_idle, whole_service
from node.ledger.schema.deliveries import DeliveryRow
from node.ledger.schema.jobs import ResultRow
from node.results.kinds import MESSAGE_KINDS
from pipelines.registry import load_pipeline
from testbed.receivers import FhirServer, Ris
from testbed.service import Service

_LONG_S = 20
"""In a longer command the start-up hardly counts, so Python is not timed as well."""


@dataclass(frozen=True)
class Served:
    seconds: float
    messages_s: float
    results_mb: float
    peak_mb: float


def run(cases: Sequence[Case] = CASES) -> Iterator[StudyRow]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with ProcessPoolExecutor() as pool:
            folders = [folder / f"PATIENT-{number}" for number in range(len(cases))]
            patients = list(pool.map(_written, cases, folders))
        with discarding_pacs() as pacs, Ris() as ris, FhirServer() as fhir:
            takers = {"pacs": pacs, "ris": ris.address, "fhir": fhir.address}
            with whole_service(folder / "service", takers) as service:
                served = [_served(service, patient) for patient in patients]
        for case, patient, by_dicom in zip(cases, patients, served, strict=True):
            options = ("--pipeline", case.pipeline, "--data-dir", folder / "none")
            cli_s, cli_mb = command("analyze", patient.folder, *options, "--out", folder / "out")
            yield StudyRow(
                what=case.what,
                dicom_s=by_dicom.seconds,
                python_s=_in_python(patient, folder / "none") if cli_s < _LONG_S else None,
                cli_s=cli_s,
                messages_s=by_dicom.messages_s,
                cli_mb=cli_mb,
                worker_mb=by_dicom.peak_mb,
                results_mb=by_dicom.results_mb,
                target=case.target,
            )


def _written(case: Case, folder: Path) -> Patient:
    case.write(folder)
    return Patient.of(case.pipeline, folder)


def _served(service: Service, patient: Patient) -> Served:
    *priors, latest = patient.studies
    for uid in priors:
        patient.push(service, uid)
        service.settled(uid)
    os.sync()
    until_idle(service)
    start = time.time()
    with peak_memory(service.process.pid) as peak:
        patient.push(service, latest)
        (job,) = service.settled(latest)
    assert job.state == "done", service.account()
    assert service.findings(job)["prior_study_uid"] == (priors[-1] if priors else None)
    objects_at, messages_at, size = [], [], 0
    for result in service.rows(ResultRow, job_id=job.id):
        (delivery,) = service.rows(DeliveryRow, result_id=result.id, state="delivered")
        if result.kind in MESSAGE_KINDS:
            messages_at.append(delivery.delivered_at)
        else:
            objects_at.append(delivery.delivered_at)
        size += (service.settings.spool_dir / result.path).stat().st_size
    assert len(messages_at) == 2
    elapsed = max(objects_at) - start - SETTLE_S
    return Served(elapsed, max(messages_at) - job.finished_at, size / 1e6, peak.mb)


def _in_python(patient: Patient, data_dir: Path) -> float:
    def analyse() -> None:
        latest, *_ = coread.analyze(patient.folder, patient.pipeline, data_dir=data_dir)
        assert latest.status == "done", latest.reason

    load_pipeline(patient.pipeline).warm()
    first_s = seconds(analyse, repeats=1, warm=False)
    return first_s if first_s > 2 else seconds(analyse, repeats=1, warm=False)
