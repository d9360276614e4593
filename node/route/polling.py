"""Looks in the PACS for what a waiting job needs, less often as the wait grows."""

from node.errors import NeverWorksError, TryAgainError
from node.ledger.database import Ledger
from node.ledger.jobs.leases import lock_job
from node.ledger.schema.jobs import JobRow, JobState
from node.ledger.schema.studies import StudyRow
from node.net.archive import archive_for
from node.route.priors import search_for_prior
from node.route.retrieval import ANNOTATION_MODALITIES, fetch_missing
from pipelines.contract import Need


def seek(ledger: Ledger, job_id: int) -> None:
    """What is fetched arrives like any other input, and so routes the study again."""
    claimed = _claim_poll(ledger, job_id)
    if claimed is None:
        return
    study, job = claimed
    trouble = ""
    try:
        if job.need is Need.PRIOR:
            if study.instance_count:  # or else the router is about to end the wait
                search_for_prior(ledger, job)
        elif archive := archive_for(ledger.settings):
            modalities = ANNOTATION_MODALITIES if job.need is Need.MARK else None
            fetch_missing(ledger, archive, study.uid, modalities)
    except (TryAgainError, NeverWorksError) as error:
        trouble = str(error)
    if trouble != job.last_error:
        with ledger.write() as tx:
            if (locked := lock_job(tx, job_id)) and locked[1].state is JobState.WAITING:
                locked[1].last_error = trouble
                if trouble:
                    tx.note("search held up", trouble, study_id=study.id, job_id=job_id)


def _claim_poll(ledger: Ledger, job_id: int) -> tuple[StudyRow, JobRow] | None:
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
