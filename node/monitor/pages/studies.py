from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import RedirectResponse
from sqlalchemy import select

from node.admin.detail import find_job, find_study, read_job_detail
from node.admin.erase import NO_ID, studies_with_same_id
from node.admin.listing import JobFilter, StudyFilter
from node.admin.status import OPEN_WITHDRAWAL, WANTS_MARK, count
from node.errors import NeverWorksError, TryAgainError
from node.ledger.results.recalls import withdrawn_results
from node.ledger.schema.jobs import JobRow, Release
from node.ledger.schema.monitor import WithdrawalRow
from node.ledger.schema.studies import PriorRow, StudyRow
from node.monitor.api.jobs import jobs as search_jobs
from node.monitor.api.studies import studies as search_studies
from node.monitor.api.studies import study as study_detail
from node.monitor.context import AdminVisit, AnyVisit, PathId
from pipelines.errors import InputError
from pipelines.registry import load_pipeline, pipeline_names

router = APIRouter()

_HELD_SHOWN, _WITHDRAWALS_SHOWN = 10, 50


@router.get("/studies")
def studies(visit: AnyVisit, wanted: Annotated[StudyFilter, Query()]) -> Response:
    found = search_studies(visit, wanted)
    return visit.page("studies", found=found, wanted=wanted, pipelines=pipeline_names())


@router.get("/jobs")
def jobs(visit: AnyVisit, wanted: Annotated[JobFilter, Query()]) -> Response:
    found = search_jobs(visit, wanted)
    return visit.page("jobs", found=found, wanted=wanted, pipelines=pipeline_names())


@router.get("/jobs/{job_id}")
def job(visit: AnyVisit, job_id: PathId) -> Response:
    with visit.ledger.read() as tx:
        return RedirectResponse(f"/studies/{find_job(tx, job_id).study_id}#job-{job_id}", 303)


@router.get("/studies/{study_id}")
def study(visit: AnyVisit, study_id: PathId) -> Response:
    from node.models.outcomes import classes

    detail, titles, outcomes = study_detail(visit, study_id), {}, {}
    for name in {one.job.pipeline for one in detail.jobs}:
        with suppress(ImportError, InputError, OSError):  # jobs outlive their pipeline
            titles[name], outcomes[name] = load_pipeline(name).title, classes(visit.settings, name)
    return visit.page(
        "study", detail=detail, titles=titles, outcomes=outcomes, pipelines=pipeline_names()
    )


@router.get("/studies/{study_id}/rules")
def rules(visit: AnyVisit, study_id: PathId) -> Response:
    from node.admin.dry_run import stored_study, try_rules

    stored = stored_study(visit.ledger, study_id)
    visit.witness.saw(visit.actor, study_id)
    verdicts = try_rules(visit.ledger, stored)
    return visit.page("rules", study=stored.row, read=stored.study, verdicts=verdicts)


@router.get("/studies/{study_id}/mark")
def mark(
    visit: AdminVisit, study_id: PathId, stack: Annotated[int | None, Query(ge=0)] = None
) -> Response:
    from node.admin.marking import Screen, stacks_of

    with visit.ledger.read() as tx:
        study = find_study(tx, study_id)
        mine = select(JobRow).filter_by(study_id=study_id, is_current=True)
        job = tx.scalar(mine.order_by(WANTS_MARK.desc().nulls_last(), JobRow.id.desc()).limit(1))
        chosen = {one["series_uid"] for one in job.choices if one["chosen"]} if job else set()
    if not (stacks := stacks_of(visit.ledger, study_id, study.revision)):
        raise InputError("This study has no CT or MR series to draw on.")
    if stack is None or stack >= len(stacks):
        ranks = [(one.series_uid in chosen, len(one.frames)) for one in stacks]
        stack = ranks.index(max(ranks))
    visit.witness.saw(visit.actor, study_id)
    return visit.page(
        "mark",
        study=study,
        stacks=stacks,
        number=stack,
        screen=Screen.of(stacks[stack]),
        pipelines=pipeline_names(),
        waiting=job.pipeline if job else "",
    )


@router.get("/studies/{study_id}/erase")
def erase(visit: AdminVisit, study_id: PathId) -> Response:
    with visit.ledger.read() as tx:
        found = studies_with_same_id(tx, study_id)
    visit.witness.saw_listed(visit.actor, (one.study.id for one in found))
    return visit.page("erase", found=found, study=found[0].study, no_id=NO_ID)


@router.get("/jobs/{job_id}/prior")
def prior(visit: AdminVisit, job_id: PathId) -> Response:
    from node.admin.dry_run import stored_study
    from node.net.archive import archive_for
    from node.route.priors import earlier_studies

    with visit.ledger.read() as tx:
        job = find_job(tx, job_id)
        search = tx.get(PriorRow, (job.study_id, job.pipeline))
    stored, trouble = stored_study(visit.ledger, job.study_id), ""
    try:
        earlier = earlier_studies(visit.ledger, stored.study, archive_for(visit.settings))
    except (TryAgainError, NeverWorksError) as error:
        earlier, trouble = earlier_studies(visit.ledger, stored.study, None), str(error)
    visit.witness.saw(visit.actor, job.study_id, "earlier studies")
    return visit.page(
        "prior",
        job=job,
        study=stored.row,
        earlier=earlier[:100],
        trouble=trouble,
        wanted_uid=search.wanted_uid if search else None,
    )


@router.get("/review")
def review(visit: AnyVisit) -> Response:
    with visit.ledger.read() as tx:
        is_held = JobRow.release == Release.HELD
        oldest = select(JobRow, StudyRow).join(StudyRow).where(is_held).order_by(JobRow.id)
        held = [
            (read_job_detail(tx, job), study)
            for job, study in tx.execute(oldest.limit(_HELD_SHOWN)).all()
        ]
        tasks = select(WithdrawalRow, StudyRow).select_from(WithdrawalRow).where(OPEN_WITHDRAWAL)
        tasks = tasks.join(JobRow).join(StudyRow).order_by(WithdrawalRow.id)
        withdrawals = [
            (task, study, withdrawn_results(tx, task))
            for task, study in tx.execute(tasks.limit(_WITHDRAWALS_SHOWN)).all()
        ]
        held_count = count(tx, JobRow, is_held)
    visit.witness.saw_listed(
        visit.actor, [row[1].id for row in held] + [row[1].id for row in withdrawals]
    )
    return visit.page(
        "review",
        held=held,
        held_count=held_count,
        withdrawals=withdrawals,
        modes={name: visit.settings.review.get(name, "deliver") for name in pipeline_names()},
    )
