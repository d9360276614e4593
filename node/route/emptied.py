"""Routes a study of which no object is left here, as all have expired or been rejected."""

from sqlalchemy import select

from node.errors import NeverWorksError, TryAgainError
from node.ledger.database import Ledger
from node.ledger.jobs.upsert import end_unfinished
from node.ledger.schema.jobs import JobRow, JobState
from node.ledger.schema.studies import StudyRow
from node.net.archive import archive_for
from node.route.retrieval import fetch_missing

_REASON = "None of its objects is left: they have expired, or were rejected."


def settle_if_empty(ledger: Ledger, study_id: int) -> bool:
    """End this routing of a study with no objects. For a flawed result they are fetched again."""
    with ledger.read() as tx:
        before = tx.get_one(StudyRow, study_id)
        if before.instance_count:
            return False
        current = select(JobRow.id).filter_by(study_id=study_id, is_current=True)
        flawed = tx.scalar(current.where(JobRow.flaw.is_not(None)).limit(1))
    routing, again = ledger.settings.routing, False
    if flawed and (archive := archive_for(ledger.settings)):
        try:
            fetch_missing(ledger, archive, before.uid, None)
        except (TryAgainError, NeverWorksError) as error:
            in_time = ledger.clock() < before.last_received_at + routing.wait_for_series_s
            again = in_time and isinstance(error, TryAgainError)
    with ledger.write() as tx:
        if study := tx.lock_study(study_id):
            study.routing_until, study.routing_attempts = 0, 0
            if again:
                study.route_soon(tx.now + routing.longest_poll_s)
            elif study.revision == before.revision:
                study.route_at, study.routing_failed, study.reason = None, False, _REASON
                end_unfinished(tx, study, JobState.DECLINED, _REASON)
    return True
