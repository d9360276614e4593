"""Sends a job's results again, or gives their delivery up, at an admin's word."""

from collections.abc import Sequence

from sqlalchemy import select

from node.config import Settings
from node.ledger.commands import locked_job
from node.ledger.database import Transaction
from node.ledger.results.messages import queue_messages
from node.ledger.results.releases import queue_deliveries, results_to_send
from node.ledger.schema.deliveries import DeliveryRow, DeliveryState
from node.ledger.schema.jobs import JobRow, Release, ResultRow
from node.results.kinds import ResultKind
from pipelines.errors import InputError


def resend(tx: Transaction, settings: Settings, actor: str, job_id: int) -> None:
    """Send the same bytes again, in the classes that each destination took, and to new ones."""
    job = locked_job(tx, job_id)
    if job.release is not Release.RELEASED or job.flaw:
        raise InputError(f"Job {job.id} has no result that may be sent.")
    names = {destination.name for destination in settings.destinations}
    if not names:
        raise InputError("No destination is configured.")
    for row in _deliveries(tx, job):
        refused = row.state is DeliveryState.CANCELLED and not row.given_up
        if row.destination in names and not refused:
            _send_now(tx, row)
    served = {r.destination for r in _deliveries(tx, job) if r.state is DeliveryState.PENDING}
    results = results_to_send(tx, job)
    # Later reports are the first one, converted for some other destination.
    converted = [result for result in results if result.kind is ResultKind.SR][1:]
    originals = [result for result in results if result not in converted]
    queue_deliveries(tx, settings, originals, only=names - served)
    queue_messages(tx, settings, job, only=names - served)
    tx.note("resent", study_id=job.study_id, job_id=job.id, actor=actor)


def retry_unsent(tx: Transaction, actor: str, job_id: int) -> None:
    """Send now what is pending or has failed."""
    for row in _unsent(tx, actor, job_id, "delivery retried"):
        _send_now(tx, row)


def give_up_unsent(tx: Transaction, actor: str, job_id: int) -> None:
    """Cancel what is pending or has failed, until the result is resent."""
    for row in _unsent(tx, actor, job_id, "delivery given up"):
        row.state, row.reason, row.given_up = DeliveryState.CANCELLED, f"Given up by {actor}.", True


def _unsent(tx: Transaction, actor: str, job_id: int, action: str) -> list[DeliveryRow]:
    job, states = locked_job(tx, job_id), (DeliveryState.PENDING, DeliveryState.FAILED)
    if not (unsent := [row for row in _deliveries(tx, job) if row.state in states]):
        raise InputError(f"Job {job_id} has nothing undelivered.")
    tx.note(action, study_id=job.study_id, job_id=job_id, actor=actor)
    return unsent


def _deliveries(tx: Transaction, job: JobRow) -> Sequence[DeliveryRow]:
    rows = select(DeliveryRow).join(ResultRow).filter_by(job_id=job.id)
    return tx.scalars(rows.with_for_update(of=DeliveryRow)).all()


def _send_now(tx: Transaction, row: DeliveryRow) -> None:
    if row.state is not DeliveryState.PENDING:
        row.state, row.reason, row.created_at = DeliveryState.PENDING, "", tx.now
    row.due_at, row.delivered_at, row.given_up = tx.now, None, False
