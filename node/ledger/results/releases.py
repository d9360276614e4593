"""Lets a job's results out to the destinations, and calls back the ones that they replace."""

from collections.abc import Collection, Iterable, Sequence

from sqlalchemy import select

from node.config import Review, Settings
from node.ledger.database import Transaction
from node.ledger.results.messages import queue_messages
from node.ledger.results.recalls import replace_forgotten, replace_result
from node.ledger.schema.deliveries import DeliveryRow
from node.ledger.schema.jobs import JobRow, Release, ResultRow
from node.results.kinds import MESSAGE_KINDS, ResultKind

_IS_FOR_ALL = ResultRow.kind.not_in((ResultKind.REJECTION_NOTE, *MESSAGE_KINDS))


def review_results(tx: Transaction, settings: Settings, job: JobRow) -> None:
    """Deliver, hold or shelve a job's new results, as the site has chosen for its pipeline."""
    for unseen in _jobs_with(tx, job, Release.HELD, Release.KEPT_BACK, Release.SILENT):
        unseen.release = Release.REPLACED
    review = settings.review.get(job.pipeline, Review.DELIVER)
    if review is Review.DELIVER:
        release(tx, settings, job)
    else:
        job.release = Release.HELD if review is Review.HOLD else Release.SILENT


def release(tx: Transaction, settings: Settings, job: JobRow) -> None:
    """Send a job's results, and then call back the ones that they replace."""
    queue_deliveries(tx, settings, results_to_send(tx, job))
    for replaced in _jobs_with(tx, job, Release.RELEASED):
        replace_result(tx, settings, replaced, job)
    replace_forgotten(tx, settings, job)
    # Only now, since a report is not withdrawn while a released result stands behind it.
    job.release = Release.RELEASED
    queue_messages(tx, settings, job)


def results_to_send(tx: Transaction, job: JobRow) -> Sequence[ResultRow]:
    """A job's objects, without what was written for one destination or another."""
    rows = select(ResultRow).filter_by(job_id=job.id).order_by(ResultRow.id)
    return tx.scalars(rows.where(_IS_FOR_ALL)).all()


def queue_deliveries(
    tx: Transaction,
    settings: Settings,
    results: Iterable[ResultRow],
    *,
    only: Collection[str] | None = None,
) -> None:
    """Send each result to the destinations whose profile takes its kind."""
    tx.add_all(
        DeliveryRow(result_id=result.id, destination=to.name, due_at=tx.now, created_at=tx.now)
        for result in results
        for to in settings.destinations
        if to.takes(result.kind) and (only is None or to.name in only)
    )


def released_results(tx: Transaction, study_id: int, pipeline: str) -> Sequence[ResultRow]:
    """What the destinations now hold, or are about to, for a study and pipeline."""
    return tx.scalars(
        select(ResultRow)
        .join(JobRow)
        .filter_by(study_id=study_id, pipeline=pipeline, release=Release.RELEASED)
        .where(_IS_FOR_ALL)
        .order_by(ResultRow.id)
    ).all()


def _jobs_with(tx: Transaction, like: JobRow, *standings: Release) -> Sequence[JobRow]:
    return tx.scalars(
        select(JobRow)
        .filter_by(study_id=like.study_id, pipeline=like.pipeline)
        .where(JobRow.id != like.id, JobRow.release.in_(standings))
    ).all()
