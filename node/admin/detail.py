"""All that the ledger knows of one study."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import func, select

from node.admin.audit import LOOKING, Line
from node.admin.listing import JobItem, StudyItem, item
from node.admin.status import count
from node.ledger.database import Transaction
from node.ledger.schema.deliveries import DeliveryRow, DeliveryState
from node.ledger.schema.jobs import FindingsRow, JobRow, ResultRow
from node.ledger.schema.monitor import MarkRow, OutcomeRow, WithdrawalRow
from node.ledger.schema.operations import EventRow
from node.ledger.schema.studies import (
    InstanceRow,
    OriginRow,
    OtherPatientRow,
    PriorRow,
    SetAside,
    StudyRow,
)
from node.results.kinds import ResultKind

MAX_JOBS, MAX_LINES = 30, 300


class NotFoundError(LookupError):
    """Its text is for the visitor."""


@dataclass(frozen=True, kw_only=True)
class DeliveryItem:
    id: int
    destination: str
    state: DeliveryState
    reason: str
    attempts: int
    due_at: float
    delivered_at: float | None


@dataclass(frozen=True)
class ResultItem:
    id: int
    kind: ResultKind
    sop_uid: str
    deliveries: list[DeliveryItem]


@dataclass(frozen=True, kw_only=True)
class WithdrawalItem:
    id: int
    job_id: int
    destination: str
    reason: str
    opened_by: str
    opened_at: float
    confirmed_by: str | None
    confirmed_at: float | None


@dataclass(frozen=True, kw_only=True)
class JobDetail:
    job: JobItem
    choices: list[dict[str, Any]]
    """Why each series was taken or left."""
    findings: dict[str, Any] | None
    results: list[ResultItem]
    withdrawals: list[WithdrawalItem]
    compares: bool
    prior_study_id: int | None
    outcome: str | None


@dataclass(frozen=True, kw_only=True)
class StudyDetail:
    study: StudyItem
    origins: list[tuple[str, str]]
    """Calling and called AE titles."""
    marks_drawn: int
    set_aside: dict[SetAside, int]
    """How many objects do not count, by the reason."""
    other_patient_ids: list[str]
    """Those that strays name, and those from before a correction."""
    jobs: list[JobDetail]
    timeline: list[Line]


def find_study(tx: Transaction, study_id: int) -> StudyRow:
    if (study := tx.get(StudyRow, study_id)) is None:
        raise NotFoundError(f"There is no study {study_id}. It may have expired or been erased.")
    return study


def find_job(tx: Transaction, job_id: int) -> JobRow:
    if (job := tx.get(JobRow, job_id)) is None:
        raise NotFoundError(f"There is no job {job_id}.")
    return job


def results_of(tx: Transaction, job_id: int) -> Sequence[ResultRow]:
    return tx.scalars(select(ResultRow).filter_by(job_id=job_id).order_by(ResultRow.id)).all()


def other_patient_ids(tx: Transaction, study_id: int) -> list[str]:
    return sorted(tx.scalars(select(OtherPatientRow.patient_id).filter_by(study_id=study_id)))


def read_study_detail(tx: Transaction, study_id: int) -> StudyDetail:
    study = find_study(tx, study_id)
    jobs = select(JobRow).filter_by(study_id=study_id)
    jobs = jobs.order_by(JobRow.is_current.desc(), JobRow.id.desc()).limit(MAX_JOBS)
    lines = select(EventRow).filter_by(study_id=study_id).where(EventRow.action.not_in(LOOKING))
    lines = lines.order_by(EventRow.id.desc()).limit(MAX_LINES)
    origins = tx.scalars(select(OriginRow).filter_by(study_id=study_id))
    aside = select(InstanceRow.set_aside, func.count()).filter_by(study_id=study_id)
    aside = aside.group_by(InstanceRow.set_aside)
    return StudyDetail(
        study=item(StudyItem, study),
        origins=[(origin.calling_ae, origin.called_ae) for origin in origins],
        marks_drawn=count(tx, MarkRow, MarkRow.study_id == study_id),
        set_aside={why: objects for why, objects in tx.execute(aside) if why},
        other_patient_ids=other_patient_ids(tx, study_id),
        jobs=[read_job_detail(tx, job) for job in tx.scalars(jobs).all()],
        timeline=[Line.of(row) for row in tx.scalars(lines)],
    )


def read_job_detail(tx: Transaction, job: JobRow) -> JobDetail:
    deliveries = defaultdict(list)
    sent = select(DeliveryRow).join(ResultRow).filter_by(job_id=job.id)
    for row in sorted(tx.scalars(sent), key=lambda row: row.id):
        deliveries[row.result_id].append(item(DeliveryItem, row))
    findings = tx.get(FindingsRow, job.id)
    search = tx.get(PriorRow, (job.study_id, job.pipeline)) if job.is_current else None
    outcome = tx.get(OutcomeRow, (job.study_id, job.pipeline))
    withdrawals = tx.scalars(select(WithdrawalRow).filter_by(job_id=job.id)).all()
    return JobDetail(
        job=item(JobItem, job),
        choices=(findings and findings.entry.get("choices")) or job.choices,
        findings=findings.entry if findings else None,
        results=[
            ResultItem(row.id, row.kind, row.sop_uid, deliveries[row.id])
            for row in results_of(tx, job.id)
        ],
        withdrawals=[item(WithdrawalItem, row) for row in withdrawals],
        compares=search is not None,
        prior_study_id=search.prior_id if search else None,
        outcome=outcome.label if outcome else None,
    )
