"""Brings the broker's queues, and every deadline, in line with the ledger."""

from sqlalchemy import select, update

from node.errors import TryAgainError
from node.ledger.database import Ledger
from node.ledger.jobs.leases import reclaim_expired
from node.ledger.results.recalls import withdraw_flawed
from node.ledger.schema.jobs import JobRow, JobState
from node.ledger.schema.operations import Pausable, PauseRow
from node.work.broker import Broker
from pipelines.contract import Need
from pipelines.registry import pipeline_names

_REPEAT_S = 300
"""A job still queued is announced again this often, in case only its message was lost."""
_IN_FLIGHT_S = 5

PUBLISHABLE = (JobRow.state == JobState.QUEUED) & JobRow.pipeline.not_in(
    select(PauseRow.name).filter_by(kind=Pausable.PIPELINE)
)


def publish_due(ledger: Ledger, broker: Broker) -> None:
    with ledger.write() as tx:
        due = select(JobRow).where(PUBLISHABLE, JobRow.due_at <= tx.now)
        first = due.order_by(JobRow.urgent.desc(), JobRow.id).limit(200)
        jobs = tx.scalars(first.with_for_update(skip_locked=True)).all()
        for job in jobs:
            job.published_at, job.due_at = tx.now, tx.now + _REPEAT_S
    for sent, job in enumerate(jobs):
        try:
            broker.publish(job.id, job.pipeline, urgent=job.urgent)
        except TryAgainError:
            with ledger.write() as tx:
                unsent = JobRow.id.in_([job.id for job in jobs[sent:]])
                again = update(JobRow).where(unsent, PUBLISHABLE)
                tx.execute(again.values(published_at=None, due_at=tx.now + 2))
            raise


def sweep(ledger: Ledger, broker: Broker) -> None:
    reclaim_expired(ledger)
    end_overdue_waits(ledger)
    withdraw_flawed(ledger)
    _requeue_lost(ledger, broker)


def end_overdue_waits(ledger: Ledger) -> None:
    """The router decides what follows a wait. The search for a prior ends its own."""
    with ledger.read() as tx:
        waiting = select(JobRow.study_id).filter_by(state=JobState.WAITING)
        due = (JobRow.deadline_at <= tx.now) | (JobRow.answer_at <= tx.now)
        overdue = waiting.where(due, JobRow.need != Need.PRIOR)
        study_ids = set(tx.scalars(overdue))
    for study_id in study_ids:
        with ledger.write() as tx:
            if (study := tx.lock_study(study_id)) and study.route_at is None:
                study.route_at = tx.now


def _requeue_lost(ledger: Ledger, broker: Broker) -> None:
    """An empty queue while the ledger has queued jobs means that the broker lost them."""
    announced = PUBLISHABLE & (JobRow.published_at < ledger.clock() - _IN_FLIGHT_S)
    with ledger.read() as tx:
        expected = set(tx.scalars(select(JobRow.pipeline).where(announced).distinct()))
    depths = broker.depths(expected or pipeline_names()[:1])  # also shows that it is reachable
    if lost := [name for name in expected if not depths[name]]:
        with ledger.write() as tx:
            tx.execute(
                update(JobRow).where(announced, JobRow.pipeline.in_(lost)).values(due_at=tx.now)
            )
