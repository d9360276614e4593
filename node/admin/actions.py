"""The commands that can be given to many jobs or studies at once."""

from collections.abc import Callable, Iterable
from enum import StrEnum

from node.config import Settings
from node.ledger import commands
from node.ledger.database import Ledger, Transaction
from node.ledger.results import resending
from node.ledger.schema.jobs import JobState
from pipelines.errors import InputError

MAX_AT_ONCE = 2000


class JobAction(StrEnum):
    """A command that an admin can give to jobs."""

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


def apply_to_each(
    ledger: Ledger, ids: Iterable[int], command: Callable[[Transaction, int], None]
) -> list[str]:
    """Run a command on each id in a transaction of its own, and give the reasons for refusals."""
    refusals = []
    for row_id in sorted(ids):
        try:
            with ledger.write() as tx:
                command(tx, row_id)
        except InputError as error:
            refusals.append(str(error))
    return refusals


def act_on_job(
    settings: Settings, actor: str, action: JobAction, tx: Transaction, job_id: int
) -> None:
    """Give one job the ledger's command for an action."""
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
            job = commands.locked_job(tx, job_id)
            if job.state is not JobState.WAITING:
                raise InputError(f"Job {job_id} is {job.state}, not waiting.")
            commands.run_now(tx, actor, job.study_id)
        case JobAction.RESEND:
            resending.resend(tx, settings, actor, commands.locked_job(tx, job_id))
        case JobAction.RETRY_DELIVERY | JobAction.ABANDON_DELIVERY:
            again = action is JobAction.RETRY_DELIVERY
            resending.settle_unsent(tx, actor, commands.locked_job(tx, job_id), again=again)
