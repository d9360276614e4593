"""Each process's sign of life."""

import os
import socket
from collections.abc import Sequence

from sqlalchemy import delete, select, update

from node.ledger.database import Ledger, Transaction
from node.ledger.schema.operations import HeartbeatRow

BEAT_S = 10
SILENT_AFTER_S = 35
"""A process not heard from for this long counts as down."""


def holder_name(pid: int | None = None) -> str:
    """Name a process as `host:pid`; by default this one."""
    return f"{socket.gethostname()}:{pid or os.getpid()}"


def beat(ledger: Ledger, roles: dict[int, str]) -> None:
    """Vouch for these processes, given by their pids."""
    with ledger.write() as tx:
        for pid, role in roles.items():
            row = tx.get(HeartbeatRow, holder_name(pid))
            row = row or HeartbeatRow(holder=holder_name(pid), started_at=tx.now)
            row.role, row.seen_at = role, tx.now
            tx.add(row)
        tx.execute(delete(HeartbeatRow).where(HeartbeatRow.seen_at < tx.now - 3600))


def forget(ledger: Ledger, pid: int) -> None:
    """Remove the heartbeat of a process that has stopped."""
    with ledger.write() as tx:
        tx.execute(delete(HeartbeatRow).filter_by(holder=holder_name(pid)))


def report_error(ledger: Ledger, error: str) -> None:
    """Say what hinders this process; empty when nothing does."""
    with ledger.write() as tx:
        tx.execute(update(HeartbeatRow).filter_by(holder=holder_name()).values(last_error=error))


def living(tx: Transaction) -> Sequence[HeartbeatRow]:
    """The processes that have been heard from lately."""
    recent = HeartbeatRow.seen_at > tx.now - SILENT_AFTER_S
    return tx.scalars(select(HeartbeatRow).where(recent)).all()
