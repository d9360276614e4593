"""What goes out, and how far it has got."""

from enum import StrEnum
from typing import Any

from sqlalchemy import ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column

from node.ledger.schema.base import NEVER_REUSE_IDS, Base, Id


class DeliveryState(StrEnum):
    """How far a delivery has got."""

    PENDING = "pending"
    DELIVERED = "delivered"
    FAILED = "failed"
    CANCELLED = "cancelled"


class Receipt(StrEnum):
    """Whether a destination has an object."""

    NONE = "none"
    UNKNOWN = "unknown"
    """It was sent, and no answer came."""
    STORED = "stored"


class DeliveryRow(Base):
    """One result object on its way to one destination."""

    __tablename__ = "deliveries"
    __table_args__ = (Index(None, "state", "destination", "due_at"), NEVER_REUSE_IDS)

    id: Mapped[Id]
    result_id: Mapped[int] = mapped_column(ForeignKey("results.id", ondelete="CASCADE"), index=True)
    destination: Mapped[str]
    state: Mapped[DeliveryState] = mapped_column(default=DeliveryState.PENDING)
    reason: Mapped[str] = mapped_column(default="")
    attempts: Mapped[int] = mapped_column(default=0)
    """Counted before sending."""
    receipt: Mapped[Receipt] = mapped_column(default=Receipt.NONE)
    given_up: Mapped[bool] = mapped_column(default=False)
    """An admin cancelled it, so a resend takes it up again."""
    due_at: Mapped[float]
    created_at: Mapped[float]
    delivered_at: Mapped[float | None]
    leased_until: Mapped[float] = mapped_column(default=0.0)
    """A deliverer is sending it."""
    status: Mapped[int | None]
    """The destination's last answer, as a DIMSE status."""
    transaction_uid: Mapped[str | None]
    """Set while it is stored and awaits storage commitment."""


class NotificationRow(Base):
    """A webhook call that has not been made yet."""

    __tablename__ = "notifications"

    id: Mapped[Id]
    payload: Mapped[dict[str, Any]]
    attempts: Mapped[int] = mapped_column(default=0)
    due_at: Mapped[float]
    created_at: Mapped[float]
