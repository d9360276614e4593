"""Takes a result back, and keeps a task open for each destination until it is gone."""

from node.config import Settings
from node.config.deliver import Destination
from node.errors import NotFoundError
from node.ledger.commands import confirm_removal, locked_job, open_withdrawal
from node.ledger.database import Ledger
from node.ledger.results.recalls import warm_drawing, withdraw_result, withdrawn_results
from node.ledger.schema.jobs import JobRow, Release
from node.ledger.schema.studies import StudyRow
from node.net.archive import archive_at
from pipelines.errors import InputError
from pipelines.wording import counted


def withdraw(ledger: Ledger, actor: str, job_id: int, reason: str, *, unsafe: bool) -> list[str]:
    """Withdraw a released result, and name the destinations that may have it."""
    warm_drawing()
    with ledger.write() as tx:
        job = locked_job(tx, job_id)
        if job.release is not Release.RELEASED:
            raise InputError(f"Job {job.id} has no released result to withdraw.")
        return withdraw_result(tx, ledger.settings, job, actor, reason, unsafe=unsafe)


def check_removal(ledger: Ledger, actor: str, task_id: int) -> None:
    """Ask the destination, and close the task if it no longer lists the withdrawn objects."""
    with ledger.read() as tx:
        task = open_withdrawal(tx, task_id)
        study = tx.find(StudyRow, tx.find(JobRow, task.job_id).study_id)
        results = withdrawn_results(tx, task)
    settings, name = ledger.settings, task.destination
    if (to := destination_named(settings, name)).message_format:
        raise InputError(f"{name} takes messages, and no query. Look there, and confirm by hand.")
    archive = archive_at(to, settings.receive.ae_title)
    listed = {series.uid for series in archive.find_series(study.uid)}
    if not listed:  # as it would if it answered no query of ours
        raise InputError(f"{name} lists nothing of this study. Look there, and confirm by hand.")
    left = [
        uid
        for series_uid in listed & {result.series_uid for result in results}
        for uid in archive.find_instances(study.uid, series_uid) or [series_uid]
    ]
    if left:
        raise InputError(f"{name} still lists {counted(len(left), 'withdrawn object')}.")
    with ledger.write() as tx:
        confirm_removal(tx, actor, task_id, "by a query")


def destination_named(settings: Settings, name: str) -> Destination:
    """Find a destination in the configuration."""
    for destination in settings.destinations:
        if destination.name == name:
            return destination
    raise NotFoundError("No destination in the configuration has that name.")
