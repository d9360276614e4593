"""What has arrived."""

from datetime import date, datetime
from enum import StrEnum

from sqlalchemy import BigInteger, ForeignKey, Index, text
from sqlalchemy.orm import Mapped, mapped_column, validates

from node.ledger.names import search_name
from node.ledger.schema.base import NEVER_REUSE_IDS, Base, Id, StudyId


class StudyRow(Base):
    """A study that has arrived, with its patient and its state in routing."""

    __tablename__ = "studies"
    __table_args__ = NEVER_REUSE_IDS

    id: Mapped[Id]
    uid: Mapped[str] = mapped_column(unique=True)
    patient_id: Mapped[str] = mapped_column(default="", index=True)
    issuer: Mapped[str] = mapped_column(default="")
    """Issuer of Patient ID, or else the sender's configured patient domain."""
    patient_name: Mapped[str] = mapped_column(default="")
    search_name: Mapped[str] = mapped_column(default="")
    """The name without its case, accents and punctuation."""
    birth_date: Mapped[date | None]
    sex: Mapped[str] = mapped_column(default="")
    accession_number: Mapped[str] = mapped_column(default="", index=True)
    description: Mapped[str] = mapped_column(default="")
    started: Mapped[datetime | None]
    modalities: Mapped[str] = mapped_column(default="")
    """Sorted and separated by spaces."""
    instance_count: Mapped[int] = mapped_column(default=0)
    """Leaves out those that are set aside."""
    size_bytes: Mapped[int] = mapped_column(BigInteger, default=0)
    first_received_at: Mapped[float]
    last_received_at: Mapped[float] = mapped_column(index=True)
    """When the content, or who sent it where, last changed."""
    pushed: Mapped[bool] = mapped_column(default=False)
    """False for a study that is here only because we fetched it; that starts no job."""
    fetching_until: Mapped[float] = mapped_column(default=0.0)
    """Until then, what arrives for the plain AE title answers our own C-MOVE."""
    urgent: Mapped[bool] = mapped_column(default=False)
    revision: Mapped[int] = mapped_column(default=0)
    """Counts the changes of input."""
    route_at: Mapped[float | None] = mapped_column(index=True)
    """When it is next routed: the end of its quiet period. None when there is nothing to do."""
    routing_until: Mapped[float] = mapped_column(default=0.0)
    """The router's lease."""
    routing_attempts: Mapped[int] = mapped_column(default=0)
    routing_failed: Mapped[bool] = mapped_column(default=False, index=True)
    hurried_at: Mapped[float] = mapped_column(default=0.0)
    """When an admin ended its waits."""
    reason: Mapped[str] = mapped_column(default="")
    """Why it has no job, if it has none."""
    adopted: Mapped[bool] = mapped_column(default=False)
    """It holds only outlines, which are analysed with the study that they were drawn on."""
    check_at: Mapped[float | None] = mapped_column(index=True)
    """When the PACS is next asked what the study holds and whose it is."""
    refetched_for: Mapped[str | None]
    """A digest of the revision and the PACS's answer at the last refetch, which is not repeated."""
    undoubted_revision: Mapped[int | None]
    """The last revision whose headers all named its patient, so that checks need not read them."""

    @validates("patient_name")
    def _keep_search_name(self, _column: str, name: str) -> str:
        self.search_name = search_name(name)
        return name

    def route_soon(self, now: float) -> None:
        """Have it routed again, though not before it has settled."""
        self.route_at = max(self.route_at or now, now)


class SetAside(StrEnum):
    """Why an object that is kept with a study is no part of it."""

    STRAY = "stray"
    """It names another patient. This is a task until an admin dismisses it."""
    DISMISSED = "dismissed"
    REJECTED = "rejected"
    DELETED = "deleted"
    """A mark or outline that the PACS had and no longer has."""
    NOTE = "note"
    """It is a rejection note."""
    DORMANT = "dormant"
    """A mark drawn in the monitor, until its images return. The study's size leaves it out."""


class InstanceRow(Base):
    """One object of a study, and its file in the spool."""

    __tablename__ = "instances"
    __table_args__ = (
        Index(
            "instances_set_aside",
            "set_aside",
            "study_id",
            sqlite_where=text("set_aside IS NOT NULL"),
            postgresql_where=text("set_aside IS NOT NULL"),
        ),
    )

    study_id: Mapped[StudyId] = mapped_column(primary_key=True)
    sop_uid: Mapped[str] = mapped_column(primary_key=True, index=True)
    series_uid: Mapped[str]
    digest: Mapped[str]
    path: Mapped[str]
    size_bytes: Mapped[int] = mapped_column(BigInteger)
    received_at: Mapped[float]
    set_aside: Mapped[SetAside | None]
    """None while it counts."""


class PacsMarkRow(Base):
    """A mark or outline that the PACS is known to have. It outlives our copy."""

    __tablename__ = "pacs_marks"

    study_id: Mapped[StudyId] = mapped_column(primary_key=True)
    sop_uid: Mapped[str] = mapped_column(primary_key=True)
    series_uid: Mapped[str]


class Rejection(StrEnum):
    """The reasons that a rejection note can give (IHE IOCM)."""

    QUALITY = "quality"
    PATIENT_SAFETY = "patient safety"
    WRONG_WORKLIST_ENTRY = "wrong worklist entry"
    RETENTION_EXPIRED = "retention expired"
    """No judgement on the object, which goes on counting."""


class RejectionRow(Base):
    """An object that a rejection note names, whether or not it has arrived."""

    __tablename__ = "rejections"

    study_id: Mapped[StudyId] = mapped_column(primary_key=True)
    sop_uid: Mapped[str] = mapped_column(primary_key=True)
    reason: Mapped[Rejection]


class OtherPatientRow(Base):
    """A patient whom some of a study's files name, though the study is not theirs."""

    __tablename__ = "other_patients"

    study_id: Mapped[StudyId] = mapped_column(primary_key=True)
    patient_id: Mapped[str] = mapped_column(primary_key=True, index=True)


class OriginRow(Base):
    """Who pushed a study, and to which of our AE titles."""

    __tablename__ = "origins"

    study_id: Mapped[StudyId] = mapped_column(primary_key=True)
    calling_ae: Mapped[str] = mapped_column(primary_key=True)
    called_ae: Mapped[str] = mapped_column(primary_key=True)


class AskRow(Base):
    """An analysis asked for from the monitor."""

    __tablename__ = "asks"

    study_id: Mapped[StudyId] = mapped_column(primary_key=True)
    pipeline: Mapped[str] = mapped_column(primary_key=True)
    asked_at: Mapped[float]


class PriorRow(Base):
    """The outcome of looking for a study's prior."""

    __tablename__ = "priors"

    study_id: Mapped[StudyId] = mapped_column(primary_key=True)
    pipeline: Mapped[str] = mapped_column(primary_key=True)
    wanted_uid: Mapped[str | None]
    """The study that an admin chose, if one did."""
    revision: Mapped[int | None]
    """The study's, when the search ended. At any other the search is due again."""
    prior_id: Mapped[int | None] = mapped_column(
        ForeignKey("studies.id", ondelete="SET NULL"), index=True
    )
    prior_revision: Mapped[int | None]
    reason: Mapped[str] = mapped_column(default="")
    """Why there is none."""
    failed: Mapped[bool] = mapped_column(default=False)


class QuarantineRow(Base):
    """A file that was kept although it belongs to no study that we can name."""

    __tablename__ = "quarantine"
    __table_args__ = NEVER_REUSE_IDS

    id: Mapped[Id]
    path: Mapped[str] = mapped_column(unique=True)
    reason: Mapped[str]
    calling_ae: Mapped[str]
    received_at: Mapped[float]
