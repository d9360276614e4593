"""The analyses, and what they gave."""

from enum import StrEnum
from typing import Any

from sqlalchemy import Index, text
from sqlalchemy.orm import Mapped, mapped_column

from node.ledger.schema.base import NEVER_REUSE_IDS, Base, Id, JobId, StudyId
from node.results.kinds import ResultKind
from pipelines.contract import Need


class JobState(StrEnum):
    """Where a job is."""

    WAITING = "waiting"
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    DECLINED = "declined"
    FAILED = "failed"


UNFINISHED = (JobState.WAITING, JobState.QUEUED, JobState.RUNNING)


class Release(StrEnum):
    """Where a job's result objects stand."""

    HELD = "held"
    KEPT_BACK = "kept-back"
    """A reader did not approve them, and still may."""
    SILENT = "silent"
    RELEASED = "released"
    REPLACED = "replaced"
    WITHDRAWN = "withdrawn"


class Flaw(StrEnum):
    """Why a result may not go on standing."""

    REJECTED = "rejected"
    """An object that it rests on was rejected or deleted."""
    UNSAFE = "unsafe"
    """The same for patient safety, or the object is another patient's."""
    WRONG_PATIENT = "wrong-patient"
    """Its study was corrected to another patient."""


class JobRow(Base):
    """One analysis of one study by one pipeline."""

    __tablename__ = "jobs"
    __table_args__ = (
        Index(
            "one_current_job",
            "study_id",
            "pipeline",
            unique=True,
            sqlite_where=text("is_current"),
            postgresql_where=text("is_current"),
        ),
        Index(None, "state", "due_at"),
        Index(None, "flaw", "release"),
        # The monitor's counts and charts read these alone, never the table.
        Index(None, "state", "pipeline", "is_current", "queued_at"),
        Index(None, "finished_at", "state", "queued_at"),
        NEVER_REUSE_IDS,
    )

    id: Mapped[Id]
    study_id: Mapped[StudyId] = mapped_column(index=True)
    pipeline: Mapped[str]
    key: Mapped[str]
    """A digest of the inputs' content, the settings and the versions."""
    input_key: Mapped[str] = mapped_column(default="")
    """A digest of the ask and of the study's objects, without marks for other pipelines."""
    revision: Mapped[int]
    """The study's, when it was routed."""
    is_current: Mapped[bool] = mapped_column(default=True)
    asked: Mapped[bool]
    urgent: Mapped[bool] = mapped_column(default=False)
    cancelled: Mapped[bool] = mapped_column(default=False)
    state: Mapped[JobState] = mapped_column(index=True)
    reason: Mapped[str] = mapped_column(default="")
    advice: Mapped[str] = mapped_column(default="")
    need: Mapped[Need | None]
    choices: Mapped[list[Any]] = mapped_column(default=list, deferred=True)
    """Why each series was taken or left."""
    deadline_at: Mapped[float | None]
    """When a wait ends."""
    due_at: Mapped[float | None]
    """Waiting: the next look in the PACS. Queued: the next message. Running: the lease's end."""
    polls: Mapped[int] = mapped_column(default=0)
    last_error: Mapped[str] = mapped_column("trouble", default="")
    """Why the last look in the PACS came to nothing, if it failed."""
    published_at: Mapped[float | None]
    attempts: Mapped[int] = mapped_column(default=0)
    holder: Mapped[str | None]
    """The worker process that has the lease."""
    lease: Mapped[str | None]
    conclusion: Mapped[str | None]
    release: Mapped[Release | None] = mapped_column(index=True)
    """None while it has no result objects."""
    flaw: Mapped[Flaw | None]
    reconsider: Mapped[bool] = mapped_column(default=False)
    """An admin wants its result made again, with the settings and model now in force."""
    answer_at: Mapped[float | None]
    """When whoever asked is told, in the viewer, that it is waiting for a mark."""
    created_at: Mapped[float]
    queued_at: Mapped[float | None]
    started_at: Mapped[float | None]
    finished_at: Mapped[float | None]


class FindingsRow(Base):
    """A job's `findings.json` entry, apart so that lists of jobs stay quick."""

    __tablename__ = "findings"

    job_id: Mapped[JobId] = mapped_column(primary_key=True)
    entry: Mapped[dict[str, Any]]
    message_content: Mapped[dict[str, Any] | None] = mapped_column(deferred=True)
    """What HL7 and FHIR messages say of it, the patient included. None for a refusal."""


class GroundsRow(Base):
    """The objects of one study that a job's result rests on. It outlives them."""

    __tablename__ = "grounds"

    job_id: Mapped[JobId] = mapped_column(primary_key=True)
    study_uid: Mapped[str] = mapped_column(primary_key=True, index=True)
    """The job's own study, or its prior."""
    digests: Mapped[dict[str, Any]]
    """Of their content, by SOP Instance UID. Empty if they are not known."""
    exact: Mapped[bool]
    """False if these are all that the study held, and not only those that were read."""


class ResultRow(Base):
    """One stored DICOM object or message. Its bytes never change."""

    __tablename__ = "results"
    __table_args__ = NEVER_REUSE_IDS

    id: Mapped[Id]
    job_id: Mapped[JobId] = mapped_column(index=True)
    kind: Mapped[ResultKind]
    sop_class_uid: Mapped[str]
    series_uid: Mapped[str]
    sop_uid: Mapped[str] = mapped_column(unique=True)
    path: Mapped[str]
