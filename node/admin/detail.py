"""All that the ledger knows of one study, and of the results that await a person."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import func, select

from node.admin.audit import LOOKING, TimelineEntry
from node.admin.listing import JobItem, StudyItem, item, job_items
from node.admin.status import TO_REVIEW, WANTS_MARK
from node.ledger.database import Ledger, Transaction
from node.ledger.jobs.upsert import current_job
from node.ledger.results.recalls import withdrawn_results
from node.ledger.results.standing import LIVE
from node.ledger.schema.deliveries import DeliveryRow, DeliveryState
from node.ledger.schema.jobs import UNFINISHED, FindingsRow, JobRow, JobState, ResultRow
from node.ledger.schema.monitor import OPEN_WITHDRAWAL, MarkRow, OutcomeRow, WithdrawalRow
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
from pipelines.contract import Need
from pipelines.errors import InputError

MAX_JOBS, MAX_LINES = 30, 300
_HELD_SHOWN, _UNMARKED_SHOWN, _WITHDRAWALS_SHOWN = 10, 50, 50


@dataclass(frozen=True, kw_only=True)
class DeliveryItem:
    """One object's delivery to one destination, as the API shows it."""

    id: int
    destination: str
    state: DeliveryState
    reason: str
    attempts: int
    due_at: float
    delivered_at: float | None


@dataclass(frozen=True)
class ResultItem:
    """One result object, with its deliveries."""

    id: int
    kind: ResultKind
    sop_uid: str
    deliveries: list[DeliveryItem]


@dataclass(frozen=True, kw_only=True)
class WithdrawalItem:
    """The removal of a withdrawn result from one destination, as the API shows it."""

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
    """A job with its findings, results and withdrawals."""

    job: JobItem
    choices: list[dict[str, Any]]
    """Why each series was taken or left."""
    findings: dict[str, Any] | None
    results: list[ResultItem]
    withdrawals: list[WithdrawalItem]
    compares: bool
    prior_study_id: int | None
    """The study that these findings were compared with."""
    prior_started: datetime | None
    redoing: bool
    """Its result is being made again, or looked at to see whether it needs to be."""
    outcome: str | None


@dataclass(frozen=True, kw_only=True)
class StudyDetail:
    """A study with its latest jobs and its timeline."""

    study: StudyItem
    origins: list[tuple[str, str]]
    """Calling and called AE titles."""
    marks_drawn: int
    set_aside: dict[SetAside, int]
    """How many objects do not count, by the reason."""
    other_patient_ids: list[str]
    """Those that strays name, and those from before a correction."""
    jobs: list[JobDetail]
    timeline: list[TimelineEntry]


def other_patient_ids(tx: Transaction, study_id: int) -> list[str]:
    """Give the Patient IDs that a study's files name besides its own."""
    return sorted(tx.scalars(select(OtherPatientRow.patient_id).filter_by(study_id=study_id)))


def read_study_detail(tx: Transaction, study_id: int) -> StudyDetail:
    """Read all that is shown of a study."""
    study = tx.find(StudyRow, study_id)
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
        marks_drawn=tx.count(MarkRow, MarkRow.study_id == study_id),
        set_aside={why: objects for why, objects in tx.execute(aside) if why},
        other_patient_ids=other_patient_ids(tx, study_id),
        jobs=[read_job_detail(tx, job.id) for job in tx.scalars(jobs).all()],
        timeline=[item(TimelineEntry, row) for row in tx.scalars(lines)],
    )


def read_job_detail(tx: Transaction, job_id: int) -> JobDetail:
    """Read all that is shown of a job."""
    job, deliveries = tx.find(JobRow, job_id), defaultdict(list)
    sent = select(DeliveryRow).join(ResultRow).filter_by(job_id=job.id)
    for row in sorted(tx.scalars(sent), key=lambda row: row.id):
        deliveries[row.result_id].append(item(DeliveryItem, row))
    results = select(ResultRow).filter_by(job_id=job.id).order_by(ResultRow.id)
    findings = tx.get(FindingsRow, job.id)
    search = tx.get(PriorRow, (job.study_id, job.pipeline)) if job.is_current else None
    outcome = tx.get(OutcomeRow, (job.study_id, job.pipeline))
    withdrawals = tx.scalars(select(WithdrawalRow).filter_by(job_id=job.id)).all()
    prior_uid = findings.entry.get("prior_study_uid") if findings else None
    prior = tx.scalar(select(StudyRow).filter_by(uid=prior_uid)) if prior_uid else None
    return JobDetail(
        job=job_items(tx, [job])[0],
        choices=(findings and findings.entry.get("choices")) or job.choices,
        findings=findings.entry if findings else None,
        results=[
            ResultItem(row.id, row.kind, row.sop_uid, deliveries[row.id])
            for row in tx.scalars(results)
        ],
        withdrawals=[item(WithdrawalItem, row) for row in withdrawals],
        compares=search is not None,
        prior_study_id=prior.id if prior else None,
        prior_started=prior.started if prior else None,
        redoing=job.release in LIVE and _is_being_redone(tx, job, search),
        outcome=outcome.label if outcome else None,
    )


def _is_being_redone(tx: Transaction, job: JobRow, search: PriorRow | None) -> bool:
    if not job.is_current:
        newer = current_job(tx, job.study_id, job.pipeline)
        return bool(newer and newer.state in UNFINISHED)
    unrouted = tx.get_one(StudyRow, job.study_id).route_at is not None
    return unrouted and (job.reconsider or bool(search and search.revision is None))


def study_with_images(ledger: Ledger, study_id: int) -> StudyRow:
    """Find a study, and refuse one whose images have expired."""
    with ledger.read() as tx:
        study = tx.find(StudyRow, study_id)
    if not study.instance_count:
        raise InputError("The images are no longer here. Send the study again.")
    return study


def job_to_mark_for(tx: Transaction, study_id: int, pipeline: str) -> tuple[str, set[str]]:
    """Give the pipeline that a mark on a study is for, if that is plain, and its chosen series."""
    jobs = tx.scalars(select(JobRow).filter_by(study_id=study_id, is_current=True)).all()
    if pipeline:
        likely = [job for job in jobs if job.pipeline == pipeline]
    else:
        likely = [job for job in jobs if job.need is Need.MARK]
        likely = likely or [job for job in jobs if job.state is JobState.DONE]
    series = {one["series_uid"] for job in likely for one in job.choices if one["chosen"]}
    return likely[0].pipeline if len(likely) == 1 else pipeline, series


def chosen_prior_uid(tx: Transaction, job: JobRow) -> str | None:
    """Give the study that an admin chose for a job to compare with, if one did."""
    search = tx.get(PriorRow, (job.study_id, job.pipeline))
    return search.wanted_uid if search else None


def held_results(tx: Transaction) -> list[tuple[JobDetail, StudyRow]]:
    """Give the oldest results that await approval."""
    held = select(JobRow.id, StudyRow).join(StudyRow).where(TO_REVIEW)
    rows = tx.execute(held.order_by(JobRow.id).limit(_HELD_SHOWN)).all()
    return [(read_job_detail(tx, job_id), study) for job_id, study in rows]


def unmarked_jobs(tx: Transaction) -> tuple[int, list[tuple[JobItem, StudyRow]]]:
    """Count the jobs that wait for a mark, and give the oldest."""
    waiting = select(JobRow, StudyRow).join(StudyRow).where(WANTS_MARK).order_by(JobRow.id)
    rows = tx.execute(waiting.limit(_UNMARKED_SHOWN)).all()
    jobs = job_items(tx, [job for job, _ in rows])
    return tx.count(JobRow, WANTS_MARK), [
        (job, row[1]) for job, row in zip(jobs, rows, strict=True)
    ]


def open_withdrawals(tx: Transaction) -> list[tuple[WithdrawalRow, StudyRow, Sequence[ResultRow]]]:
    """Give the oldest unconfirmed removals, each with the objects to delete."""
    tasks = select(WithdrawalRow, StudyRow).select_from(WithdrawalRow).where(OPEN_WITHDRAWAL)
    tasks = tasks.join(JobRow).join(StudyRow).order_by(WithdrawalRow.id)
    rows = tx.execute(tasks.limit(_WITHDRAWALS_SHOWN)).all()
    return [(task, study, withdrawn_results(tx, task)) for task, study in rows]
