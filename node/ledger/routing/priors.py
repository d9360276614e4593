"""Records the search for a study's prior, and reopens one whose outcome may have changed."""

from sqlalchemy import or_, select

from node.ledger.commands import drop_chosen_prior
from node.ledger.database import Ledger
from node.ledger.jobs.leases import lock_job
from node.ledger.schema.jobs import JobRow
from node.ledger.schema.studies import PriorRow, StudyRow
from pipelines.contract import Need, NoPrior


def record_search(
    ledger: Ledger,
    job: JobRow,
    revision: int,
    wanted_uid: str | None,
    found: StudyRow | NoPrior,
) -> None:
    """Keep a search's outcome at a revision of its study, and route that study again."""
    with ledger.write() as tx:
        study = tx.lock_study(job.study_id)
        search = tx.get(PriorRow, (job.study_id, job.pipeline))
        if study is None or (search and search.wanted_uid != wanted_uid):
            return
        if isinstance(found, NoPrior) and drop_chosen_prior(tx, study.id, job.pipeline):
            tx.note("prior refused", found.reason, study_id=study.id, job_id=job.id)
            study.route_soon(tx.now)
            return
        search = search or PriorRow(study_id=job.study_id, pipeline=job.pipeline)
        search.revision = revision
        if isinstance(found, NoPrior):
            search.prior_id, search.reason, search.failed = None, found.reason, found.failed
        else:
            search.prior_id, search.prior_revision = found.id, found.revision
            search.reason, search.failed = "", False
        tx.add(search)
        detail = found.reason if isinstance(found, NoPrior) else f"{found.started:%Y-%m-%d}"
        tx.note("prior", detail, study_id=job.study_id, job_id=job.id)
        if (waiting := tx.get(JobRow, job.id)) and waiting.need is Need.PRIOR:
            waiting.due_at = None  # the router says whether to search again
        study.route_soon(tx.now)


def record_prior_busy(ledger: Ledger, job_id: int) -> None:
    """Say that a job's prior is found and it waits for that, which is no fault of the PACS."""
    with ledger.write() as tx:
        if (locked := lock_job(tx, job_id)) and locked[1].need is Need.PRIOR:
            locked[1].reason = "The earlier study is still arriving or being analysed."


def reopen_later_studies(ledger: Ledger, study: StudyRow) -> None:
    """Search again for studies whose prior this one is, or could be a better prior for."""
    if study.started is None:
        return
    found_date = (
        select(StudyRow.started).where(StudyRow.id == PriorRow.prior_id).correlate(PriorRow)
    )
    later = (StudyRow.patient_id == study.patient_id) & (StudyRow.started > study.started)
    outdated = (
        select(PriorRow.study_id, PriorRow.pipeline)
        .join(StudyRow, StudyRow.id == PriorRow.study_id)
        .where(StudyRow.instance_count > 0, PriorRow.revision.is_not(None))
        .where(
            or_(
                (PriorRow.prior_id == study.id) & (PriorRow.prior_revision != study.revision),
                later & PriorRow.prior_id.is_(None),
                later & (found_date.scalar_subquery() < study.started),
            )
        )
    )
    with ledger.read() as tx:
        searches = tx.execute(outdated).all()
    for study_id, pipeline in searches:
        with ledger.write() as tx:
            follow_up = tx.lock_study(study_id)
            if follow_up and (search := tx.get(PriorRow, (study_id, pipeline))):
                search.revision = None
                follow_up.route_soon(tx.now)


def reopen_failed_searches(ledger: Ledger, study_id: int) -> None:
    """Search again where a study went without a prior because the PACS did not answer."""
    with ledger.write() as tx:
        if (study := tx.lock_study(study_id)) and study.instance_count:
            for search in tx.scalars(select(PriorRow).filter_by(study_id=study_id, failed=True)):
                search.revision = None
                study.route_soon(tx.now)
