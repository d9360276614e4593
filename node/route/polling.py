"""Looks in the PACS for what a waiting job needs, less often as the wait grows."""

from node.errors import NeverWorksError, TryAgainError
from node.ledger.database import Ledger
from node.ledger.jobs import polls
from node.net.archive import archive_for
from node.route.priors import search_for_prior
from node.route.retrieval import ANNOTATION_MODALITIES, fetch_missing
from pipelines.contract import Need


def poll_pacs(ledger: Ledger, job_id: int) -> None:
    """Look in the PACS for what a job awaits. What is fetched routes the study again."""
    claimed = polls.claim(ledger, job_id)
    if claimed is None:
        return
    study, job = claimed
    last_error = ""
    try:
        if job.need is Need.PRIOR:
            if study.instance_count:  # or else the router is about to end the wait
                search_for_prior(ledger, job)
        elif archive := archive_for(ledger.settings):
            modalities = ANNOTATION_MODALITIES if job.need is Need.MARK else None
            fetch_missing(ledger, archive, study.uid, modalities)
    except (TryAgainError, NeverWorksError) as error:
        last_error = str(error)
    if last_error != job.last_error:
        polls.record_error(ledger, job_id, last_error)
