"""Schedules a waiting job's polls of the PACS, and keeps why the last one failed."""

from node.ledger.database import Ledger
from node.ledger.jobs.leases import lock_job
from node.ledger.schema.jobs import JobRow, JobState
from node.ledger.schema.studies import StudyRow
from pipelines.contract import Need


def claim(ledger: Ledger, job_id: int) -> tuple[StudyRow, JobRow] | None:
    """Take a poll that is due and schedule the next. Gives the job with its study."""
    settings = ledger.settings
    with ledger.write() as tx:
        locked = lock_job(tx, job_id)
        if locked is None:
            return None
        job = locked[1]
        if job.state is not JobState.WAITING or job.due_at is None or job.due_at > tx.now:
            return None
        # The gap stays near a third of the time waited, so a prompt mark gets a prompt answer.
        gap_s = settings.routing.first_poll_s * 1.3 ** min(job.polls, 100)
        job.due_at = tx.now + min(gap_s, settings.routing.longest_poll_s)
        job.polls += 1
        if settings.queried_pacs is None and job.need is not Need.PRIOR:
            job.due_at = None
        return locked


def record_error(ledger: Ledger, job_id: int, error: str) -> None:
    """Keep what held up a waiting job's poll; an empty text clears it."""
    with ledger.write() as tx:
        if (locked := lock_job(tx, job_id)) and locked[1].state is JobState.WAITING:
            study, job = locked
            job.last_error = error
            if error:
                tx.note("search held up", error, study_id=study.id, job_id=job_id)
