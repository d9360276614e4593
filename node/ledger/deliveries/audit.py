"""Takes the audit trail's unsent lines in batches, and keeps each until syslog has it.

Each line has a mark of its own, since PostgreSQL may commit a lower id after a higher one.
"""

from collections.abc import Sequence

from sqlalchemy import select, update

from node.ledger.database import Ledger, Transaction
from node.ledger.schema.operations import UNSENT, EventRow

_BATCH_LINES = 1000


def claim_lines(ledger: Ledger, lease_s: float) -> Sequence[EventRow]:
    """Lease the oldest lines that are due."""
    with ledger.write() as tx:
        due = select(EventRow).where(UNSENT, EventRow.forward_at <= tx.now).order_by(EventRow.id)
        lines = tx.scalars(due.limit(_BATCH_LINES).with_for_update(skip_locked=True)).all()
        _set_due(tx, lines, tx.now + lease_s)
        return lines


def end_lines(ledger: Ledger, lines: Sequence[EventRow], *, sent: bool) -> None:
    """Record that leased lines were sent, or else make them due again."""
    with ledger.write() as tx:
        _set_due(tx, lines, None if sent else 0)


def oldest_unsent_s(tx: Transaction) -> float:
    """How long the first unsent line has waited; 0 if there is none."""
    at = tx.scalar(select(EventRow.at).where(UNSENT).order_by(EventRow.id).limit(1))
    return 0 if at is None else tx.now - at


def _set_due(tx: Transaction, lines: Sequence[EventRow], at: float | None) -> None:
    leased = EventRow.id.in_([line.id for line in lines])
    tx.execute(update(EventRow).where(leased, UNSENT).values(forward_at=at))
