"""Searches studies and jobs, newest first. Pages are cut by id, so a late one costs no more."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime
from enum import StrEnum
from typing import Annotated, Any, TypeVar

from pydantic import Field
from sqlalchemy import ColumnElement, Select, and_, case, exists, func, or_, select, true

from node.admin.fields import Fields, Paging, Words
from node.admin.holdups import Holdup, holdups_of
from node.admin.status import DAY_S, PACS_FAILING, TO_REVIEW, WANTS_MARK, WITH_STRAYS
from node.ledger.database import Transaction
from node.ledger.names import spellings
from node.ledger.schema.deliveries import DeliveryRow, DeliveryState
from node.ledger.schema.jobs import FindingsRow, JobRow, JobState, Release, ResultRow
from node.ledger.schema.studies import OtherPatientRow, StudyRow
from pipelines.contract import Need
from pipelines.errors import InputError

T = TypeVar("T")
_FEW_STUDIES = 500
_MAX_WORDS = 6


class JobView(StrEnum):
    """The tabs of the list of jobs."""

    ALL = "all"
    WAITING = "waiting"
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    DECLINED = "declined"
    FAILED = "failed"
    UNDELIVERED = "undelivered"
    UNMARKED = "unmarked"
    PACS_ERROR = "troubled"
    HELD = "held"
    KEPT_BACK = "kept-back"
    SILENT = "silent"
    WITHDRAWN = "withdrawn"
    REPLACED = "replaced"


class StudyView(StrEnum):
    """The tabs of the list of studies."""

    ALL = "all"
    ARRIVING = "arriving"
    UNWANTED = "unwanted"
    UNROUTABLE = "unroutable"
    STRAYS = "strays"


class _Search(Paging):
    q: Words = Field("", description="Words of a name, Patient ID or accession number; or a UID.")
    days: int | None = Field(None, ge=1, le=36_500, description="Only this recent.")


class JobFilter(_Search):
    """A search for jobs."""

    view: JobView = JobView.ALL
    pipeline: Words = ""


class StudyFilter(_Search):
    """A search for studies."""

    view: StudyView = StudyView.ALL
    modality: Words = ""


class StudyLink(Fields):
    """How a PACS button names a study. All that it gives must agree."""

    accession: Words = ""
    study_uid: Words = ""
    patient_id: Words = ""


@dataclass(frozen=True, kw_only=True)
class StudyItem:
    """The columns of a study that the API shows."""

    id: int
    uid: str
    patient_name: str
    patient_id: str
    issuer: str
    birth_date: date | None
    sex: str
    accession_number: str
    description: str
    started: datetime | None
    modalities: str
    instance_count: int
    size_bytes: int
    revision: int
    last_received_at: float
    route_at: float | None
    pushed: bool
    routing_failed: bool
    reason: str


@dataclass(frozen=True, kw_only=True)
class JobItem:
    """The columns of a job that the API shows."""

    id: int
    study_id: int
    pipeline: str
    state: JobState
    reason: str
    advice: str
    need: Need | None
    last_error: Annotated[str, Field(serialization_alias="trouble")]
    deadline_at: float | None
    is_current: bool
    asked: bool
    urgent: bool
    attempts: int
    conclusion: str | None
    release: Release | None
    created_at: float
    queued_at: float | None
    started_at: float | None
    finished_at: float | None
    holdups: list[Holdup]
    """What keeps it from running, or its result from a destination."""


@dataclass(frozen=True)
class ListedJob:
    """One row of the list of jobs."""

    job: JobItem
    study: StudyItem
    summary: str
    deliveries: dict[DeliveryState, int]


@dataclass(frozen=True)
class ListedStudy:
    """One row of the list of studies, with its current jobs."""

    study: StudyItem
    jobs: list[JobItem]


def item(kind: type[T], row: object, **more: object) -> T:
    """Copy the columns that a dataclass names out of a row; `more` gives its other fields."""
    return kind(**{name: getattr(row, name) for name in kind.__annotations__.keys() - more}, **more)


def job_items(tx: Transaction, jobs: Sequence[JobRow]) -> list[JobItem]:
    """Describe jobs, each with its holdups."""
    holdups = holdups_of(tx, jobs)
    return [item(JobItem, job, holdups=holdups[job.id]) for job in jobs]


def list_jobs(tx: Transaction, wanted: JobFilter) -> list[ListedJob]:
    """Give one page of the jobs that a search finds."""
    ids = matching_job_ids(tx, wanted, wanted.limit)
    deliveries: dict[int, dict[DeliveryState, int]] = defaultdict(dict)
    keys = (ResultRow.job_id, DeliveryRow.state)
    sent = select(*keys, func.count()).join(DeliveryRow).where(ResultRow.job_id.in_(ids))
    for job_id, state, objects in tx.execute(sent.group_by(*keys)):
        deliveries[job_id][state] = objects
    # Read in the database, as findings are large. SQLite's JSON has no NaN; Python's has.
    summary: ColumnElement[str] = FindingsRow.entry["summary"].as_string()
    if _is_sqlite(tx):
        summary = case((func.json_valid(FindingsRow.entry) == 1, summary))
    rows = select(JobRow, StudyRow, summary).select_from(JobRow).join(StudyRow)
    rows = rows.outerjoin(FindingsRow).where(JobRow.id.in_(ids)).order_by(JobRow.id.desc())
    found = tx.execute(rows).all()
    return [
        ListedJob(job, item(StudyItem, study), text or "", deliveries[job.id])
        for job, (_, study, text) in zip(
            job_items(tx, [row[0] for row in found]), found, strict=True
        )
    ]


def matching_job_ids(tx: Transaction, wanted: JobFilter, limit: int) -> Sequence[int]:
    """Give the ids of the newest jobs that a search finds."""
    return tx.scalars(_matching(tx, wanted).limit(limit)).all()


def _matching(tx: Transaction, wanted: JobFilter) -> Select[int]:
    query = select(JobRow.id).where(JobRow.id < wanted.before).order_by(JobRow.id.desc())
    if numbered := re.fullmatch(r"(?:#|job +)([0-9]{1,9})", wanted.q, re.IGNORECASE):
        return query.filter_by(id=int(numbered[1]))
    query = query.where(_in_view(wanted.view))
    if wanted.pipeline:
        query = query.filter_by(pipeline=wanted.pipeline)
    if wanted.days:
        query = query.where(JobRow.created_at > tx.now - wanted.days * DAY_S)
    if not wanted.q:
        return query
    # A rare name is quickest found among the studies, and a common one among the latest jobs.
    found = _matches(tx, wanted.q)
    few = tx.scalars(select(StudyRow.id).where(found).limit(_FEW_STUDIES + 1)).all()
    if len(few) <= _FEW_STUDIES:
        return query.where(JobRow.study_id.in_(few))
    return query.where(exists().where(StudyRow.id == JobRow.study_id, found))


def list_studies(tx: Transaction, wanted: StudyFilter) -> list[ListedStudy]:
    """Give one page of the studies that a search finds."""
    query = select(StudyRow).where(StudyRow.id < wanted.before, _matches(tx, wanted.q))
    query = query.where(
        {
            StudyView.ALL: true(),
            StudyView.ARRIVING: StudyRow.route_at > 0,
            StudyView.UNWANTED: (StudyRow.reason != "") & ~StudyRow.routing_failed,
            StudyView.UNROUTABLE: StudyRow.routing_failed == true(),
            StudyView.STRAYS: StudyRow.id.in_(WITH_STRAYS),
        }[wanted.view]
    )
    if wanted.days:
        query = query.where(StudyRow.last_received_at > tx.now - wanted.days * DAY_S)
    if wanted.modality:
        padded = " " + StudyRow.modalities + " "
        query = query.where(padded.contains(f" {wanted.modality.upper()} ", autoescape=True))
    studies = tx.scalars(query.order_by(StudyRow.id.desc()).limit(wanted.limit)).all()
    jobs = _current_jobs(tx, [study.id for study in studies])
    return [ListedStudy(item(StudyItem, study), jobs[study.id]) for study in studies]


def linked_studies(tx: Transaction, link: StudyLink) -> Sequence[StudyRow]:
    """Give the studies that a link names exactly, since a near miss would be another patient."""
    if not (link.accession or link.study_uid):
        raise InputError("The link must give accession or study_uid. Check the PACS button.")
    given = {"accession_number": link.accession, "uid": link.study_uid}
    given["patient_id"] = link.patient_id
    named = select(StudyRow).filter_by(**{key: value for key, value in given.items() if value})
    found = tx.scalars(named.order_by(StudyRow.id.desc()).limit(_FEW_STUDIES)).all()
    # An outline that was saved as a study of its own shares its scan's accession number.
    return [study for study in found if not study.adopted] or found


def _current_jobs(tx: Transaction, study_ids: Sequence[int]) -> dict[int, list[JobItem]]:
    jobs = defaultdict(list)
    query = select(JobRow).where(JobRow.study_id.in_(study_ids), JobRow.is_current)
    for job in job_items(tx, sorted(tx.scalars(query), key=lambda job: job.pipeline)):
        jobs[job.study_id].append(job)
    return jobs


def _is_sqlite(tx: Transaction) -> bool:
    return tx.get_bind().dialect.name == "sqlite"


def _in_view(view: JobView) -> ColumnElement[bool]:
    match view:
        case JobView.ALL:
            return JobRow.is_current == true()
        case JobView.UNMARKED:
            return WANTS_MARK
        case JobView.PACS_ERROR:
            return PACS_FAILING
        case JobView.UNDELIVERED:
            unsent = DeliveryRow.state.in_((DeliveryState.PENDING, DeliveryState.FAILED))
            return JobRow.id.in_(select(ResultRow.job_id).join(DeliveryRow).where(unsent))
        case JobView.HELD:
            return TO_REVIEW
        case JobView.KEPT_BACK | JobView.SILENT | JobView.WITHDRAWN | JobView.REPLACED:
            return JobRow.release == Release(view)
        case _:
            return (JobRow.state == JobState(view)) & JobRow.is_current


def _matches(tx: Transaction, text: str) -> ColumnElement[bool]:
    """Every word is in the name, id or accession number, however typed; or it is the UID.

    A whole Patient ID also finds the studies that keep files of that patient but are not theirs.
    """
    words = sorted(set(re.split(r"[\s,^]+", text)) - {""}, key=len, reverse=True)
    if len(words) > _MAX_WORDS:
        raise InputError(f"A search may have {_MAX_WORDS} words.")

    def has(column: Any, word: str) -> Any:
        # SQLite's own LIKE is several times quicker than lowering every row.
        escaped = re.sub(r"[/%_]", r"/\g<0>", word)
        return (column.like if _is_sqlite(tx) else column.ilike)(f"%{escaped}%", escape="/")

    def anywhere(word: str) -> ColumnElement[bool]:
        return or_(
            *(has(StudyRow.search_name, form) for form in spellings(word) if form),
            has(StudyRow.patient_id, word),
            has(StudyRow.accession_number, word),
        )

    found = and_(true(), *map(anywhere, words))
    if text:
        found |= StudyRow.id.in_(select(OtherPatientRow.study_id).filter_by(patient_id=text))
    return (StudyRow.uid == text) | found if re.fullmatch(r"\d+\.[\d.]+", text) else found
