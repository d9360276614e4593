"""The API for jobs, their results and withdrawals."""

from dataclasses import replace
from pathlib import PurePath
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Response
from pydantic import Field
from pydantic_core import to_json

from node.admin import withdraw as withdrawing
from node.admin.actions import (
    MAX_AT_ONCE,
    READERS_ACTIONS,
    JobAction,
    apply_to_each,
    count_standing,
    job_command,
    pauses_after,
)
from node.admin.audit import DOWNLOADED
from node.admin.detail import JobDetail, read_job_detail
from node.admin.fields import Fields, Name, RowId, Words
from node.admin.holdups import pauses_on_jobs, pauses_on_pipelines
from node.admin.listing import JobFilter, ListedJob, list_jobs, matching_job_ids
from node.errors import NotFoundError
from node.ledger import commands
from node.ledger.schema.jobs import JobRow, ResultRow
from node.ledger.schema.studies import StudyRow
from node.messages.encode import MEDIA_TYPES
from node.monitor.api.answer import Answer, DocumentedRoute, attachment
from node.monitor.context import AdminContext, Context, PathId, ReaderContext
from node.results.kinds import ResultKind
from node.results.objects.key_image import key_image_png
from node.route.priors import check_chosen_prior
from pipelines.errors import InputError
from pipelines.wording import counted, sentence

router = APIRouter(tags=["Jobs and results"], route_class=DocumentedRoute)


class Jobs(Fields):
    """The jobs to act on."""

    ids: list[RowId] = Field([], max_length=MAX_AT_ONCE)
    matching: JobFilter | None = Field(
        None, description="In place of ids: all that a search finds."
    )


class Withdraw(Fields):
    """Why a result is withdrawn."""

    reason: Name = Field(description="Readers see it on the notice.")
    unsafe: bool = Field(False, description="For patient safety, as for a wrong patient.")


class ChoosePrior(Fields):
    """The study to compare with."""

    study_uid: Words | None = Field(None, description="Without it, the latest comparable study.")


@router.get("/jobs")
def jobs(ctx: Context, wanted: Annotated[JobFilter, Query()]) -> list[ListedJob]:
    """Search the jobs."""
    found = ctx.read(list_jobs, wanted)
    ctx.audit.saw_listed(ctx.actor, (one.study.id for one in found))
    return found


@router.get("/jobs/{job_id}")
def job(ctx: Context, job_id: PathId) -> JobDetail:
    """A job with its findings, results and deliveries."""
    detail = ctx.read(read_job_detail, job_id)
    ctx.audit.saw(ctx.actor, detail.job.study_id)
    return detail


@router.get("/jobs/{job_id}/findings.json")
def findings(ctx: Context, job_id: PathId) -> Response:
    """Download a job's findings."""
    detail = ctx.read(read_job_detail, job_id)
    if detail.findings is None:
        raise NotFoundError(f"Job {job_id} has no findings.")
    what = f"findings of job {job_id}"
    ctx.audit.saw(ctx.actor, detail.job.study_id, what, action=DOWNLOADED)
    content = to_json([detail.findings], indent=2, inf_nan_mode="null")
    headers = attachment(f"job-{job_id}-findings.json")
    return Response(content, media_type="application/json", headers=headers)


@router.post("/jobs/{action}")
def act(ctx: ReaderContext, action: JobAction, body: Jobs) -> Answer:
    """Retry, cancel, approve, resend or hurry jobs."""
    if not (ctx.principal.is_admin or action in READERS_ACTIONS):
        raise HTTPException(403, "This is for admins only.")
    ids = set(body.ids)
    if body.matching:
        ids = set(ctx.read(matching_job_ids, body.matching, MAX_AT_ONCE + 1))
        if len(ids) > MAX_AT_ONCE:
            raise InputError(f"Over {MAX_AT_ONCE:,} jobs match. Narrow the search.")
        if not ids:
            return Answer("No job matches.")
    if not ids:
        raise InputError("No job is chosen.")
    did, command = job_command(ctx.settings, action)
    refusals = apply_to_each(ctx.ledger, ctx.actor, command, ids)
    answer, done = Answer.of_many(did, len(ids), refusals, "job"), ids - refusals.keys()
    if action is JobAction.RETRY and (standing := ctx.read(count_standing, done)):
        message = (
            f"Checking {counted(standing, 'standing result')}. One is redone only if its input, "
            "settings or model have changed, and its timeline will say which."
        )
        if redone := len(done) - standing:
            message = f"{did} {counted(redone, 'job')}. {message}"
        answer = replace(answer, message=message)
    return answer.held_by(ctx.read(pauses_after, action, done))


@router.post("/jobs/{job_id}/withdraw")
def withdraw(ctx: AdminContext, job_id: PathId, body: Withdraw) -> Answer:
    """Withdraw a released result."""
    reason = sentence(body.reason)
    reached = withdrawing.withdraw(ctx.ledger, ctx.actor, job_id, reason, unsafe=body.unsafe)
    if not reached:
        return Answer("Withdrawn before any destination had it.")
    answer = Answer(f"Withdrawn. Confirm its removal from {', '.join(reached)} under Review.")
    return answer.held_by(ctx.read(pauses_on_jobs, [job_id]))


@router.post("/jobs/{job_id}/prior")
def choose_prior(ctx: ReaderContext, job_id: PathId, body: ChoosePrior) -> Answer:
    """Choose the study to compare with."""
    job = ctx.find(JobRow, job_id)
    if body.study_uid and ctx.find(StudyRow, job.study_id).instance_count:
        check_chosen_prior(ctx.ledger, job, body.study_uid)
    ctx.command(commands.choose_prior, job_id, body.study_uid)
    message = "Chosen. The comparison is made again unless that was its prior already."
    answer = Answer(message, location=f"/studies/{job.study_id}")
    return answer.held_by(ctx.read(pauses_on_pipelines, [job.pipeline]))


@router.post("/withdrawals/{task_id}/check")
def check_removal(ctx: AdminContext, task_id: PathId) -> Answer:
    """Ask a destination whether a result is gone."""
    task = ctx.read(commands.open_withdrawal, task_id)
    study_id = ctx.find(JobRow, task.job_id).study_id
    with ctx.audit.trying(ctx.actor, "asked the PACS", task.destination, study_id):
        withdrawing.check_removal(ctx.ledger, ctx.actor, task_id)
    return Answer("The destination no longer lists it. The task is closed.")


@router.post("/withdrawals/{task_id}/confirm")
def confirm_removal(ctx: AdminContext, task_id: PathId) -> Answer:
    """Confirm that a withdrawn result is gone."""
    ctx.command(commands.confirm_removal, task_id)
    return Answer("The removal is confirmed.")


@router.get("/results/{result_id}.dcm")
def result_file(ctx: Context, result_id: PathId) -> Response:
    """Download a result object, or an HL7 or FHIR message."""
    result = ctx.find(ResultRow, result_id)
    what = f"{result.kind} of job {result.job_id}"
    ctx.audit.saw(ctx.actor, ctx.find(JobRow, result.job_id).study_id, what, action=DOWNLOADED)
    content = (ctx.settings.spool_dir / result.path).read_bytes()
    suffix = PurePath(result.path).suffix
    headers = attachment(f"job-{result.job_id}-{result.kind}-{result.id}{suffix}")
    media_type = MEDIA_TYPES.get(suffix, "application/dicom")
    return Response(content, media_type=media_type, headers=headers)


@router.get("/results/{result_id}.png")
def key_image(ctx: Context, result_id: PathId) -> Response:
    """A key image."""
    result = ctx.find(ResultRow, result_id)
    if result.kind is not ResultKind.KEY_IMAGE:
        raise NotFoundError(f"Result {result_id} is no key image.")
    ctx.audit.saw(ctx.actor, ctx.find(JobRow, result.job_id).study_id, "key images")
    return Response(key_image_png(ctx.settings.spool_dir / result.path), media_type="image/png")
