"""The pages about studies, jobs and results."""

from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import RedirectResponse

from node.admin.actions import MAX_AT_ONCE
from node.admin.detail import (
    chosen_prior_uid,
    held_results,
    job_to_mark_for,
    open_withdrawals,
    unmarked_jobs,
)
from node.admin.dry_run import stored_study, try_rules
from node.admin.erase import studies_with_same_id
from node.admin.fields import Words
from node.admin.listing import JobFilter, StudyFilter, StudyLink, linked_studies, matching_job_ids
from node.admin.marking.marks import saved_marks
from node.admin.marking.slices import Screen, study_at
from node.admin.status import review_counts
from node.errors import NeverWorksError, TryAgainError
from node.ledger.schema.jobs import JobRow
from node.ledger.schema.studies import StudyRow
from node.ledger.studies.erasure import NO_ID
from node.models.outcomes import classes
from node.monitor.api.jobs import jobs as search_jobs
from node.monitor.api.studies import studies as search_studies
from node.monitor.api.studies import study as study_detail
from node.monitor.context import AdminContext, Context, PathId, ReaderContext
from node.net.archive import archive_for
from node.route.priors import earlier_studies
from pipelines.errors import InputError
from pipelines.registry import load_pipeline, pipeline_names

router = APIRouter()


@router.get("/studies")
def studies(ctx: Context, wanted: Annotated[StudyFilter, Query()]) -> Response:
    """List the studies that a search finds."""
    return ctx.page("studies", found=search_studies(ctx, wanted), wanted=wanted)


@router.get("/open")
def open_linked(ctx: Context, link: Annotated[StudyLink, Query()]) -> Response:
    """Go to the study that a PACS button names, or list those that fit."""
    found = ctx.read(linked_studies, link)
    if len(found) == 1:
        return RedirectResponse(f"/studies/{found[0].id}", 303)
    ctx.audit.saw_listed(ctx.actor, (study.id for study in found))
    return ctx.page("open", found=found, link=link)


@router.get("/jobs")
def jobs(ctx: Context, wanted: Annotated[JobFilter, Query()]) -> Response:
    """List the jobs that a search finds."""
    found, every = search_jobs(ctx, wanted), None
    if ctx.principal.is_admin and len(found) == wanted.limit:
        # A command gets these ids, so that it cannot reach a job that came to match meanwhile.
        unpaged = JobFilter(**wanted.model_dump(exclude={"before"}))
        every = ctx.read(matching_job_ids, unpaged, MAX_AT_ONCE)
    return ctx.page("jobs", found=found, wanted=wanted, every=every, most=MAX_AT_ONCE)


@router.get("/jobs/{job_id}")
def job(ctx: Context, job_id: PathId) -> Response:
    """Redirect to a job's place on its study's page."""
    return RedirectResponse(f"/studies/{ctx.find(JobRow, job_id).study_id}#job-{job_id}", 303)


@router.get("/studies/{study_id}")
def study(ctx: Context, study_id: PathId) -> Response:
    """Show a study with its jobs, results and timeline."""
    detail, titles, outcomes = study_detail(ctx, study_id), {}, {}
    for name in {one.job.pipeline for one in detail.jobs}:
        with suppress(ImportError, InputError, OSError):  # jobs outlive their pipeline
            titles[name], outcomes[name] = load_pipeline(name).title, classes(ctx.settings, name)
    return ctx.page("study", detail=detail, titles=titles, outcomes=outcomes)


@router.get("/studies/{study_id}/rules")
def rules(ctx: Context, study_id: PathId) -> Response:
    """Show what the rules and each pipeline make of a study."""
    stored = stored_study(ctx.ledger, study_id)
    ctx.audit.saw(ctx.actor, study_id)
    results = try_rules(ctx.ledger, stored)
    return ctx.page("rules", study=stored.row, read=stored.study, results=results)


@router.get("/studies/{study_id}/mark")
def mark(
    ctx: ReaderContext,
    study_id: PathId,
    stack: Annotated[int | None, Query(ge=0)] = None,
    index: Annotated[int | None, Query(ge=0)] = None,
    pipeline: Words = "",
) -> Response:
    """Show a stack to draw a mark on."""
    study = ctx.find(StudyRow, study_id)
    pipeline, chosen = ctx.read(job_to_mark_for, study_id, pipeline)
    if not (stacks := study_at(ctx.ledger, study_id, study.revision).stacks):
        raise InputError("This study has no CT or MR series to draw on.")
    marks = saved_marks(ctx.ledger, study_id, study.revision)
    if stack is None or stack >= len(stacks):
        marked = {mark.stack for mark in marks}
        ranks = [
            (one.series_uid in chosen, number in marked, len(one.frames))
            for number, one in enumerate(stacks)
        ]
        stack = ranks.index(max(ranks))
    ctx.audit.saw(ctx.actor, study_id)
    screen = Screen.of(stacks[stack])
    if index is None:
        on_stack = (mark.index for mark in marks if mark.stack == stack)
        index = next(on_stack, len(stacks[stack].frames) // 2)
    return ctx.page(
        "mark",
        study=study,
        stacks=stacks,
        number=stack,
        screen=screen,
        pipeline=pipeline,
        marks=marks,
        start=index,
    )


@router.get("/studies/{study_id}/erase")
def erase(ctx: AdminContext, study_id: PathId) -> Response:
    """Show the studies that may be a patient's, to erase them."""
    found = ctx.read(studies_with_same_id, study_id)
    ctx.audit.saw_listed(ctx.actor, (one.study.id for one in found))
    return ctx.page("erase", found=found, study=found[0].study, no_id=NO_ID)


@router.get("/jobs/{job_id}/prior")
def prior(ctx: ReaderContext, job_id: PathId) -> Response:
    """List the earlier studies that a job could compare with."""
    job = ctx.find(JobRow, job_id)
    stored, pacs_error = stored_study(ctx.ledger, job.study_id), ""
    try:
        earlier = earlier_studies(ctx.ledger, stored.study, archive_for(ctx.settings))
    except (TryAgainError, NeverWorksError) as error:
        earlier, pacs_error = earlier_studies(ctx.ledger, stored.study, None), str(error)
    ctx.audit.saw(ctx.actor, job.study_id, "earlier studies")
    return ctx.page(
        "prior",
        job=job,
        study=stored.row,
        earlier=earlier[:100],
        pacs_error=pacs_error,
        wanted_uid=ctx.read(chosen_prior_uid, job),
    )


@router.get("/worklist")
def worklist(ctx: Context) -> Response:
    """Show what awaits a radiologist: held results, and studies that wait for a mark."""
    held, (unmarked_count, unmarked) = ctx.read(held_results), ctx.read(unmarked_jobs)
    ctx.audit.saw_listed(ctx.actor, [row[1].id for row in held] + [row[1].id for row in unmarked])
    return ctx.page(
        "worklist",
        held=held,
        held_count=ctx.read(review_counts)[0],
        unmarked=unmarked,
        unmarked_count=unmarked_count,
    )


@router.get("/review")
def review(ctx: Context) -> Response:
    """Show the results that await approval, and the removals that await confirmation."""
    held, withdrawals = ctx.read(held_results), ctx.read(open_withdrawals)
    ctx.audit.saw_listed(
        ctx.actor, [row[1].id for row in held] + [row[1].id for row in withdrawals]
    )
    return ctx.page(
        "review",
        held=held,
        held_count=ctx.read(review_counts)[0],
        withdrawals=withdrawals,
        modes={name: ctx.settings.review.get(name, "deliver") for name in pipeline_names()},
    )
