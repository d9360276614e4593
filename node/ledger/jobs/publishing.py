"""Keeps track of which queued jobs the broker has been told of."""

from collections.abc import Callable, Collection, Iterable, Sequence

from sqlalchemy import select, update

from node.ledger.database import Ledger
from node.ledger.schema.jobs import JobRow, JobState
from node.ledger.schema.operations import Pausable, PauseRow

_REPEAT_S = 300
"""A job still queued is announced again this often, in case only its message was lost."""
_IN_FLIGHT_S = 5

PUBLISHABLE = (JobRow.state == JobState.QUEUED) & JobRow.pipeline.not_in(
    select(PauseRow.name).filter_by(kind=Pausable.PIPELINE)
)


def claim_due(ledger: Ledger) -> Sequence[JobRow]:
    """The jobs to publish now, most urgent first. They count as published from here on."""
    with ledger.write() as tx:
        due = select(JobRow).where(PUBLISHABLE, JobRow.due_at <= tx.now)
        first = due.order_by(JobRow.urgent.desc(), JobRow.id).limit(200)
        jobs = tx.scalars(first.with_for_update(skip_locked=True)).all()
        for job in jobs:
            job.published_at, job.due_at = tx.now, tx.now + _REPEAT_S
    return jobs


def hand_back(ledger: Ledger, unsent: Iterable[JobRow]) -> None:
    """Have jobs that the broker did not take published again shortly."""
    with ledger.write() as tx:
        again = update(JobRow).where(JobRow.id.in_([job.id for job in unsent]), PUBLISHABLE)
        tx.execute(again.values(published_at=None, due_at=tx.now + 2))


def republish_lost(ledger: Ledger, depths: Callable[[Collection[str]], dict[str, int]]) -> None:
    """Make published jobs due again if their pipeline's queue is empty, as the broker lost them."""
    announced = PUBLISHABLE & (JobRow.published_at < ledger.clock() - _IN_FLIGHT_S)
    with ledger.read() as tx:
        expected = set(tx.scalars(select(JobRow.pipeline).where(announced).distinct()))
    queued = depths(expected)
    if lost := [name for name in expected if not queued[name]]:
        with ledger.write() as tx:
            again = update(JobRow).where(announced, JobRow.pipeline.in_(lost))
            tx.execute(again.values(due_at=tx.now))
