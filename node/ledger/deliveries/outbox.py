"""The ledger's side of delivery: claiming what is due, and recording how it went."""

import logging
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache

from sqlalchemy import ColumnElement, Double, Select, bindparam, exists, select, update
from sqlalchemy.orm import aliased

from node.config import Settings
from node.config.deliver import Destination
from node.ledger.database import Ledger, Transaction
from node.ledger.notifying import notify
from node.ledger.schema.deliveries import DeliveryRow, DeliveryState, Receipt
from node.ledger.schema.jobs import JobRow, ResultRow
from node.ledger.schema.operations import Pausable, PauseRow
from node.logs import log
from node.results.kinds import MESSAGE_KINDS

LEASE_S = 10
BATCH_OBJECTS = 32
ATTEMPTS_BEFORE_FAILING = 3
"""Even a final refusal is tried again, since some systems answer so when they are busy."""
ATTEMPTS_BEFORE_ALARM = 7

_NOW = bindparam("now", type_=Double[float]())
_PENDING = (
    DeliveryRow.state == DeliveryState.PENDING,
    DeliveryRow.destination == bindparam("destination"),
)
_SUBJECT = (
    select(ResultRow.kind, JobRow.id, JobRow.study_id)
    .join(JobRow)
    .where(ResultRow.id == bindparam("result"))
)


@dataclass(frozen=True, kw_only=True)
class LeasedDelivery:
    """A delivery that we hold the lease of."""

    id: int
    attempt: int
    study_id: int
    result: ResultRow
    awaits_commitment: bool
    receipt: Receipt
    """As it was before this attempt."""


def paused(kind: Pausable) -> Select[str]:
    """A query for the names of the paused pipelines or destinations."""
    return select(PauseRow.name).filter_by(kind=kind)


def claim(tx: Transaction, destination: str) -> list[LeasedDelivery]:
    """Lease a batch of a destination's due deliveries.

    In the order queued, and nothing while another deliverer is sending to the destination.
    """
    values = {"destination": destination, "now": tx.now}
    if tx.scalar(select(exists().where(*_PENDING, DeliveryRow.leased_until > _NOW)), values):
        return []
    deliveries = []
    for row, result, study_id in tx.execute(_due(), values).all():
        row.attempts += 1
        row.leased_until = tx.now + LEASE_S
        deliveries.append(
            LeasedDelivery(
                id=row.id,
                attempt=row.attempts,
                study_id=study_id,
                result=result,
                awaits_commitment=bool(row.transaction_uid),
                receipt=row.receipt,
            )
        )
    return deliveries


@cache
def _due() -> Select[DeliveryRow, ResultRow, int]:
    """Built once, since that takes longer than running it."""
    return (
        select(DeliveryRow, ResultRow, JobRow.study_id)
        .select_from(DeliveryRow)
        .join(ResultRow)
        .join(JobRow)
        .where(*_PENDING, DeliveryRow.due_at <= _NOW, DeliveryRow.leased_until <= _NOW)
        .where(DeliveryRow.destination.not_in(paused(Pausable.DESTINATION)))
        .where(ResultRow.kind.not_in(MESSAGE_KINDS) | ~_follows_unsent())
        .order_by(DeliveryRow.id)
        .limit(BATCH_OBJECTS)
        .with_for_update(of=DeliveryRow, skip_locked=True)
    )


def _follows_unsent() -> ColumnElement[bool]:
    """A message must not overtake an earlier one about the same study and pipeline."""
    earlier, result, job = aliased(DeliveryRow), aliased(ResultRow), aliased(JobRow)
    return exists().where(
        job.study_id == JobRow.study_id,
        job.pipeline == JobRow.pipeline,
        result.job_id == job.id,
        earlier.result_id == result.id,
        earlier.destination == DeliveryRow.destination,
        earlier.id < DeliveryRow.id,
        (earlier.state == DeliveryState.PENDING) | (earlier.leased_until > _NOW),
    )


def renew(ledger: Ledger, deliveries: Collection[LeasedDelivery]) -> None:
    """Extend the leases of deliveries that are still being sent."""
    with ledger.write() as tx:
        for delivery in sorted(deliveries, key=lambda delivery: delivery.id):
            held = update(DeliveryRow).filter_by(id=delivery.id, attempts=delivery.attempt)
            tx.execute(
                held.where(DeliveryRow.leased_until > 0).values(leased_until=tx.now + LEASE_S)
            )


def begin_sending(tx: Transaction, delivery: LeasedDelivery) -> bool:
    """Record that the destination may have the object from now on. False if it is not wanted."""
    ours = select(DeliveryRow).filter_by(
        id=delivery.id, attempts=delivery.attempt, state=DeliveryState.PENDING
    )
    unpaused = DeliveryRow.destination.not_in(paused(Pausable.DESTINATION))
    row = tx.scalar(ours.where(unpaused).with_for_update())
    if row and row.receipt is Receipt.NONE:
        row.receipt = Receipt.UNKNOWN
    return row is not None


def record_receipt(
    tx: Transaction, delivery: LeasedDelivery, *, stored: bool
) -> DeliveryRow | None:
    """Record whether the destination has the object, once it answered or was never reached."""
    if row := _lock_if_ours(tx, delivery):
        row.receipt = Receipt.STORED if stored else delivery.receipt
    return row


def hand_back(tx: Transaction, delivery: LeasedDelivery) -> DeliveryRow | None:
    """End the lease, and give the row if its outcome is still ours to record."""
    return _end_lease(_lock_if_ours(tx, delivery))


def hand_back_answered(
    tx: Transaction, delivery: LeasedDelivery, *, stored: bool
) -> DeliveryRow | None:
    """As `hand_back`, and record whether the destination has the object."""
    return _end_lease(record_receipt(tx, delivery, stored=stored))


def _lock_if_ours(tx: Transaction, delivery: LeasedDelivery) -> DeliveryRow | None:
    tx.lock_study(delivery.study_id)
    row = tx.get(DeliveryRow, delivery.id, with_for_update=True)
    return row if row and row.attempts == delivery.attempt else None


def _end_lease(row: DeliveryRow | None) -> DeliveryRow | None:
    if row is None:
        return None
    row.leased_until = 0
    return row if row.state is DeliveryState.PENDING else None


def mark_delivered(tx: Transaction, row: DeliveryRow) -> None:
    """End a delivery as delivered."""
    row.state, row.delivered_at, row.transaction_uid = DeliveryState.DELIVERED, tx.now, None
    _note(tx, row, "delivered", f"to {row.destination}")


def mark_delayed(
    tx: Transaction,
    settings: Settings,
    to: Destination,
    row: DeliveryRow,
    reason: str,
    *,
    final: bool = False,
) -> None:
    """Try again after a growing pause, or fail it if that is of no more use."""
    expired = tx.now > row.created_at + to.give_up_after_s
    if (final or expired) and row.attempts >= ATTEMPTS_BEFORE_FAILING:
        return mark_failed(tx, settings, row, reason)
    if row.reason != reason:
        _note(tx, row, "delivery delayed", f"to {row.destination}: {reason}")
    if row.attempts == ATTEMPTS_BEFORE_ALARM:
        _notify(tx, settings, row, "delivery_delayed")
    row.reason, row.due_at = reason, tx.now + to.pause_s(row.attempts)


def mark_failed(tx: Transaction, settings: Settings, row: DeliveryRow, reason: str) -> None:
    """End a delivery as failed, and tell the webhook."""
    row.state, row.reason, row.transaction_uid = DeliveryState.FAILED, reason, None
    _note(tx, row, "delivery failed", f"to {row.destination}: {reason}")
    _notify(tx, settings, row, "delivery_failed")


def fail_unconfigured(ledger: Ledger, destination: str) -> None:
    """Fail the deliveries to a destination that has left the configuration."""
    pending = select(DeliveryRow).filter_by(state=DeliveryState.PENDING, destination=destination)
    reason = f"No destination is named {destination!r} in the configuration any more."
    with ledger.write() as tx:
        for row in tx.scalars(pending.limit(500).with_for_update(skip_locked=True)).all():
            mark_failed(tx, ledger.settings, row, reason)


def _note(tx: Transaction, row: DeliveryRow, action: str, detail: str) -> None:
    kind, job_id, study_id = tx.execute(_SUBJECT, {"result": row.result_id}).one()
    tx.note(action, f"{kind} {detail}", study_id=study_id, job_id=job_id)
    level = logging.INFO if row.state is DeliveryState.DELIVERED else logging.WARNING
    log.log(level, "Job %d, %s: %s %s", job_id, action, kind, detail)


def _notify(tx: Transaction, settings: Settings, row: DeliveryRow, event: str) -> None:
    result = tx.get_one(ResultRow, row.result_id)
    payload = {"job": result.job_id, "object": result.kind, "destination": row.destination}
    notify(tx, settings, {"event": event} | payload)
