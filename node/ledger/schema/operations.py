"""The service's own state: history, pauses and signs of life."""

from enum import StrEnum

from sqlalchemy import ForeignKey, Index, text
from sqlalchemy.orm import Mapped, mapped_column

from node.ledger.schema.base import NEVER_REUSE_IDS, Base, Id


class EventRow(Base):
    """A line of a study's timeline. Those with an actor are also the audit trail."""

    __tablename__ = "events"
    __table_args__ = (
        Index(None, "action", "at"),
        Index(
            "audit_trail",
            "id",
            sqlite_where=text("actor IS NOT NULL"),
            postgresql_where=text("actor IS NOT NULL"),
        ),
        Index(
            "audit_unsent",
            "id",
            sqlite_where=text("actor IS NOT NULL AND forward_at IS NOT NULL"),
            postgresql_where=text("actor IS NOT NULL AND forward_at IS NOT NULL"),
        ),
        NEVER_REUSE_IDS,
    )

    id: Mapped[Id]
    at: Mapped[float] = mapped_column(index=True)
    study_id: Mapped[int | None] = mapped_column(
        ForeignKey("studies.id", ondelete="SET NULL"), index=True
    )
    erased_study_id: Mapped[int | None] = mapped_column(index=True)
    """What `study_id` was, once that study has been erased or has expired."""
    job_id: Mapped[int | None]
    actor: Mapped[str | None] = mapped_column(index=True)
    action: Mapped[str]
    detail: Mapped[str] = mapped_column(default="")
    objects: Mapped[int | None]
    """How many arrived, on a line about an arrival."""
    forward_at: Mapped[float | None] = mapped_column(server_default="0")
    """When a line of the audit trail is next due at syslog; None once that has it."""


UNSENT = EventRow.actor.is_not(None) & EventRow.forward_at.is_not(None)


class Pausable(StrEnum):
    """The kinds of thing that an admin can pause."""

    PIPELINE = "pipeline"
    DESTINATION = "destination"


class PauseRow(Base):
    """A pipeline or destination that is paused."""

    __tablename__ = "pauses"

    kind: Mapped[Pausable] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)


class HeartbeatRow(Base):
    """A running process. It deletes its row when it stops cleanly."""

    __tablename__ = "heartbeats"

    holder: Mapped[str] = mapped_column(primary_key=True)
    """`host:pid`."""
    role: Mapped[str]
    started_at: Mapped[float]
    seen_at: Mapped[float]
    last_error: Mapped[str] = mapped_column("trouble", default="")
    """Such as the scheduler failing to reach the broker."""


class TrustedTimeRow(Base):
    """The one row that says how far retention believes time has gone."""

    __tablename__ = "trusted_time"

    id: Mapped[Id]
    at: Mapped[float]
    doubted_s: Mapped[float | None]
    """How long the service has run with a clock that disagrees. None while it agrees."""
