"""The commands that can be given to many jobs at once."""

from collections.abc import Iterable, Sequence
from enum import StrEnum

from sqlalchemy import select

from node.config import Settings
from node.ledger import commands
from node.ledger.database import Ledger, Transaction
from node.ledger.jobs.leases import lock_job
from node.ledger.results.releases import queue_deliveries, results_to_send
from node.ledger.schema.deliveries import DeliveryRow, DeliveryState
from node.ledger.schema.jobs import JobRow, JobState, Release, ResultRow
from node.results.kinds import ResultKind
from pipelines.errors import InputError

MAX_AT_ONCE = 2000


class JobAction(StrEnum):
    RETRY = "retry"
    CANCEL = "cancel"
    RUN_NOW = "run-now"
    PRIORITISE = "prioritise"
    APPROVE = "approve"
    REJECT = "reject"
    RESEND = "resend"
    RETRY_DELIVERY = "retry-delivery"
    ABANDON_DELIVERY = "abandon-delivery"


PAST_TENSE = {
    JobAction.RETRY: "Retried",
    JobAction.CANCEL: "Cancelled",
    JobAction.RUN_NOW: "Ended the wait of",
    JobAction.PRIORITISE: "Raised the priority of",
    JobAction.APPROVE: "Approved",
    JobAction.REJECT: "Kept back",
    JobAction.RESEND: "Resending",
    JobAction.RETRY_DELIVERY: "Retrying the delivery of",
    JobAction.ABANDON_DELIVERY: "Gave up the delivery of",
}


def act_on_jobs(ledger: Ledger, actor: str, action: JobAction, job_ids: Iterable[int]) -> list[str]:
    """Why each job that was left alone was. One refusal does not hold up the others."""
    refusals = []
    for job_id in job_ids:
        try:
            with ledger.write() as tx:
                _act(tx, ledger.settings, actor, action, job_id)
        except InputError as error:
            refusals.append(str(error))
    return refusals


def locked_job(tx: Transaction, job_id: int) -> JobRow:
    if (locked := lock_job(tx, job_id)) is None:
        raise InputError(f"There is no job {job_id}.")
    return locked[1]


def _act(tx: Transaction, settings: Settings, actor: str, action: JobAction, job_id: int) -> None:
    match action:
        case JobAction.RETRY:
            commands.retry(tx, actor, job_id)
        case JobAction.CANCEL:
            commands.cancel(tx, actor, job_id)
        case JobAction.PRIORITISE:
            commands.raise_priority(tx, actor, job_id)
        case JobAction.APPROVE:
            commands.approve(tx, settings, actor, job_id)
        case JobAction.REJECT:
            commands.reject(tx, actor, job_id)
        case JobAction.RUN_NOW:
            job = locked_job(tx, job_id)
            if job.state is not JobState.WAITING:
                raise InputError(f"Job {job_id} is {job.state}, not waiting.")
            commands.run_now(tx, actor, job.study_id)
        case JobAction.RESEND:
            _resend(tx, settings, actor, locked_job(tx, job_id))
        case JobAction.RETRY_DELIVERY | JobAction.ABANDON_DELIVERY:
            _settle_unsent(tx, actor, locked_job(tx, job_id), action is JobAction.RETRY_DELIVERY)


def _resend(tx: Transaction, settings: Settings, actor: str, job: JobRow) -> None:
    """The same bytes again, in the classes that each destination took; and to new destinations."""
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
    tx.note("resent", study_id=job.study_id, job_id=job.id, actor=actor)


def _settle_unsent(tx: Transaction, actor: str, job: JobRow, again: bool) -> None:
    states = (DeliveryState.PENDING, DeliveryState.FAILED)
    unsent = [row for row in _deliveries(tx, job) if row.state in states]
    if not unsent:
        raise InputError(f"Job {job.id} has nothing undelivered.")
    for row in unsent:
        if again:
            _send_now(tx, row)
        else:
            row.state, row.reason = DeliveryState.CANCELLED, f"Given up by {actor}."
            row.given_up = True
    action = "delivery retried" if again else "delivery given up"
    tx.note(action, study_id=job.study_id, job_id=job.id, actor=actor)


def _deliveries(tx: Transaction, job: JobRow) -> Sequence[DeliveryRow]:
    rows = select(DeliveryRow).join(ResultRow).filter_by(job_id=job.id)
    return tx.scalars(rows.with_for_update(of=DeliveryRow)).all()


def _send_now(tx: Transaction, row: DeliveryRow) -> None:
    if row.state is not DeliveryState.PENDING:
        row.state, row.reason, row.created_at = DeliveryState.PENDING, "", tx.now
    row.due_at, row.delivered_at, row.given_up = tx.now, None, False
