"""Who may use the monitor, and what people record there."""

from enum import StrEnum
from typing import Any

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from node.ledger.schema.base import NEVER_REUSE_IDS, Base, Id, JobId, StudyId


class Access(StrEnum):
    """What a user or token may do."""

    ADMIN = "admin"
    READER = "reader"
    """A radiologist, who marks, asks, chooses priors, reviews results and enters outcomes."""
    VIEWER = "viewer"
    """Read-only."""
    SENDER = "sender"
    """A token that can only store objects over STOW-RS."""
    METRICS = "metrics"
    """A token that can only read `/metrics`."""


class UserRow(Base):
    """A person who may log in."""

    __tablename__ = "users"

    name: Mapped[str] = mapped_column(primary_key=True)
    access: Mapped[Access]
    password_hash: Mapped[str]
    created_at: Mapped[float]


class LoginRow(Base):
    """One browser's login."""

    __tablename__ = "logins"

    digest: Mapped[str] = mapped_column(primary_key=True)
    """Of the cookie, so that a copy of the ledger logs nobody in."""
    user: Mapped[str] = mapped_column("user_name", ForeignKey("users.name", ondelete="CASCADE"))
    created_at: Mapped[float]
    seen_at: Mapped[float]


class SsoLoginRow(Base):
    """One browser's login by single sign-on. The person has no row among the users."""

    __tablename__ = "sso_logins"

    digest: Mapped[str] = mapped_column(primary_key=True)
    subject: Mapped[str]
    """The provider's lasting id of the person."""
    name: Mapped[str]
    groups: Mapped[list[Any]] = mapped_column("group_names")
    """Those of the person's groups that gave a role."""
    created_at: Mapped[float]
    seen_at: Mapped[float]


class TokenRow(Base):
    """An API token, known only by its digest."""

    __tablename__ = "tokens"

    name: Mapped[str] = mapped_column(primary_key=True)
    digest: Mapped[str] = mapped_column(unique=True)
    access: Mapped[Access]
    created_at: Mapped[float]
    seen_at: Mapped[float | None]


class WithdrawalRow(Base):
    """The task of getting a withdrawn result out of one destination."""

    __tablename__ = "withdrawals"
    __table_args__ = NEVER_REUSE_IDS

    id: Mapped[Id]
    job_id: Mapped[JobId] = mapped_column(index=True)
    destination: Mapped[str]
    last_result_id: Mapped[int]
    """The job's results up to this one were withdrawn; those after it say so."""
    reason: Mapped[str]
    opened_by: Mapped[str]
    opened_at: Mapped[float]
    confirmed_by: Mapped[str | None]
    confirmed_at: Mapped[float | None] = mapped_column(index=True)


OPEN_WITHDRAWAL = WithdrawalRow.confirmed_at.is_(None)


class MarkRow(Base):
    """An object of a study that was drawn in the monitor."""

    __tablename__ = "marks"

    study_id: Mapped[StudyId] = mapped_column(primary_key=True)
    sop_uid: Mapped[str] = mapped_column(primary_key=True)


class OutcomeRow(Base):
    """What a case turned out to be."""

    __tablename__ = "outcomes"

    study_id: Mapped[StudyId] = mapped_column(primary_key=True)
    pipeline: Mapped[str] = mapped_column(primary_key=True, index=True)
    label: Mapped[str]
    entered_by: Mapped[str]
    entered_at: Mapped[float]


class OutcomeImportRow(Base):
    """What came of the last sheet of outcomes for a pipeline."""

    __tablename__ = "outcome_imports"

    pipeline: Mapped[str] = mapped_column(primary_key=True)
    imported_by: Mapped[str]
    imported_at: Mapped[float]
    stored: Mapped[int]
    left_out: Mapped[list[Any]]
    """A sentence for each line, which names no patient."""


class WatchRow(Base):
    """How a pipeline's active model is doing, worked out ahead so that pages stay quick."""

    __tablename__ = "watches"

    pipeline: Mapped[str] = mapped_column(primary_key=True)
    stamp: Mapped[str]
    """Changes whenever the report would."""
    report: Mapped[dict[str, Any]]
