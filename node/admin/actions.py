"""The commands that can be given to many jobs or studies at once."""

from collections.abc import Callable, Collection, Iterable
from enum import StrEnum

from sqlalchemy import select

from node.admin.holdups import pauses_on_jobs, pauses_on_pipelines
from node.config import Settings
from node.ledger import commands, resending
from node.ledger.database import Ledger, Transaction
from node.ledger.results.standing import is_good
from node.ledger.schema.jobs import JobRow
from pipelines.errors import InputError

MAX_AT_ONCE = 2000
Command = Callable[[Transaction, str, int], None]
"""Takes who gives it, and the id of a job or study."""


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


READERS_ACTIONS = (JobAction.APPROVE, JobAction.REJECT)


def apply_to_each(
    ledger: Ledger, actor: str, command: Command, ids: Iterable[int]
) -> dict[int, str]:
    """Run a command on each id in a transaction of its own, and give each refusal's reason."""
    refusals = {}
    for row_id in sorted(ids):
        try:
            with ledger.write() as tx:
                command(tx, actor, row_id)
        except InputError as error:
            refusals[row_id] = str(error)
    return refusals


def pauses_after(tx: Transaction, action: JobAction, job_ids: Collection[int]) -> list[str]:
    """Name the pauses that hold up what an action has just begun."""
    if action is JobAction.RETRY:
        names = tx.scalars(select(JobRow.pipeline).where(JobRow.id.in_(job_ids)))
        return pauses_on_pipelines(tx, set(names))
    return pauses_on_jobs(tx, job_ids)


def count_standing(tx: Transaction, job_ids: Collection[int]) -> int:
    """Count the jobs with a good result, which a retry redoes only if something has changed."""
    return sum(map(is_good, tx.scalars(select(JobRow).where(JobRow.id.in_(job_ids)))))


def job_command(settings: Settings, action: JobAction) -> tuple[str, Command]:
    """Give the words that report an action, and the ledger's command for it."""
    table: dict[JobAction, tuple[str, Command]] = {
        JobAction.RETRY: ("Retried", commands.retry),
        JobAction.CANCEL: ("Cancelled", commands.cancel),
        JobAction.RUN_NOW: ("Ended the wait of", commands.end_wait),
        JobAction.PRIORITISE: ("Raised the priority of", commands.raise_priority),
        JobAction.APPROVE: ("Approved", lambda tx, *more: commands.approve(tx, settings, *more)),
        JobAction.REJECT: ("Kept back", commands.reject),
        JobAction.RESEND: ("Resending", lambda tx, *more: resending.resend(tx, settings, *more)),
        JobAction.RETRY_DELIVERY: ("Retrying the delivery of", resending.retry_unsent),
        JobAction.ABANDON_DELIVERY: ("Gave up the delivery of", resending.give_up_unsent),
    }
    return table[action]
