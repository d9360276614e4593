from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import Field
from pydantic_core import to_json

from node.admin import withdraw as withdrawing
from node.admin.actions import MAX_AT_ONCE, PAST_TENSE, JobAction, act_on_jobs
from node.admin.audit import DOWNLOADED
from node.admin.detail import JobDetail, NotFoundError, find_job, find_study, read_job_detail
from node.admin.listing import JobFilter, ListedJob, list_jobs, matching_job_ids
from node.ledger import commands
from node.ledger.schema.jobs import ResultRow
from node.monitor.api import Answer, attachment
from node.monitor.context import AdminVisit, AnyVisit, PathId, RequestContext
from node.monitor.fields import Fields, Name, RowId, Words
from node.results.kinds import ResultKind
from pipelines.errors import InputError
from pipelines.wording import sentence

router = APIRouter(tags=["Jobs and results"])


class Jobs(Fields):
    ids: list[RowId] = Field([], max_length=MAX_AT_ONCE)
    matching: JobFilter | None = Field(
        None, description="In place of ids: all that a search finds."
    )


class Withdraw(Fields):
    reason: Name = Field(description="Readers see it on the notice.")
    unsafe: bool = Field(False, description="For patient safety, as for a wrong patient.")


class ChoosePrior(Fields):
    study_uid: Words | None = Field(None, description="Without it, the latest comparable study.")


@router.get("/jobs", summary="Search the jobs")
def jobs(visit: AnyVisit, wanted: Annotated[JobFilter, Query()]) -> list[ListedJob]:
    with visit.ledger.read() as tx:
        found = list_jobs(tx, wanted)
    visit.witness.saw_listed(visit.actor, (one.study.id for one in found))
    return found


@router.get("/jobs/{job_id}", summary="A job with its findings, results and deliveries")
def job(visit: AnyVisit, job_id: PathId) -> JobDetail:
    with visit.ledger.read() as tx:
        detail = read_job_detail(tx, find_job(tx, job_id))
    visit.witness.saw(visit.actor, detail.job.study_id)
    return detail


@router.get("/jobs/{job_id}/findings.json", summary="Download a job's findings")
def findings(visit: AnyVisit, job_id: PathId) -> Response:
    with visit.ledger.read() as tx:
        detail = read_job_detail(tx, find_job(tx, job_id))
    if detail.findings is None:
        raise NotFoundError(f"Job {job_id} has no findings.")
    what = f"findings of job {job_id}"
    visit.witness.saw(visit.actor, detail.job.study_id, what, action=DOWNLOADED)
    content = to_json([detail.findings], indent=2, inf_nan_mode="null")
    headers = attachment(f"job-{job_id}-findings.json")
    return Response(content, media_type="application/json", headers=headers)


@router.post("/jobs/{action}", summary="Retry, cancel, approve, resend or hurry jobs")
def act(visit: AdminVisit, action: JobAction, body: Jobs) -> Answer:
    ids = body.ids
    if body.matching:
        with visit.ledger.read() as tx:
            ids = list(tx.scalars(matching_job_ids(tx, body.matching).limit(MAX_AT_ONCE + 1)))
        if len(ids) > MAX_AT_ONCE:
            raise InputError(f"Over {MAX_AT_ONCE:,} jobs match. Narrow the search.")
        if not ids:
            return Answer("No job matches.")
    if not ids:
        raise InputError("No job is chosen.")
    problems = act_on_jobs(visit.ledger, visit.actor, action, sorted(set(ids)))
    return Answer.of_many(PAST_TENSE[action], len(set(ids)), problems, "job")


@router.post("/jobs/{job_id}/withdraw", summary="Withdraw a released result")
def withdraw(visit: AdminVisit, job_id: PathId, body: Withdraw) -> Answer:
    reason = sentence(body.reason)
    reached = withdrawing.withdraw(visit.ledger, visit.actor, job_id, reason, unsafe=body.unsafe)
    if not reached:
        return Answer("Withdrawn before any destination had it.")
    return Answer(f"Withdrawn. Confirm its removal from {', '.join(reached)} under Review.")


@router.post("/jobs/{job_id}/prior", summary="Choose the study to compare with")
def choose_prior(visit: AdminVisit, job_id: PathId, body: ChoosePrior) -> Answer:
    from node.route.priors import check_chosen_prior

    with visit.ledger.read() as tx:
        job = find_job(tx, job_id)
        has_images = find_study(tx, job.study_id).instance_count
    if body.study_uid and has_images:
        check_chosen_prior(visit.ledger, job, body.study_uid)
    with visit.ledger.write() as tx:
        commands.choose_prior(tx, visit.actor, job_id, body.study_uid)
    return Answer("The comparison will be made again.", location=f"/jobs/{job_id}")


@router.post("/withdrawals/{task_id}/check", summary="Ask a destination whether a result is gone")
def check_removal(visit: AdminVisit, task_id: PathId) -> Answer:
    withdrawing.check_removal(visit.ledger, visit.actor, task_id)
    return Answer("The destination no longer lists it. The task is closed.")


@router.post("/withdrawals/{task_id}/confirm", summary="Confirm that a withdrawn result is gone")
def confirm_removal(visit: AdminVisit, task_id: PathId) -> Answer:
    withdrawing.confirm_removal(visit.ledger, visit.actor, task_id)
    return Answer("The removal is confirmed.")


@router.get("/results/{result_id}.dcm", summary="Download a result object")
def result_file(visit: AnyVisit, result_id: PathId) -> Response:
    result, study_id = _result(visit, result_id)
    what = f"{result.kind} of job {result.job_id}"
    visit.witness.saw(visit.actor, study_id, what, action=DOWNLOADED)
    content = (visit.settings.spool_dir / result.path).read_bytes()
    headers = attachment(f"job-{result.job_id}-{result.kind}-{result.id}.dcm")
    return Response(content, media_type="application/dicom", headers=headers)


@router.get("/results/{result_id}.png", summary="A key image")
def key_image(visit: AnyVisit, result_id: PathId) -> Response:
    from node.results.objects.key_image import key_image_png

    result, study_id = _result(visit, result_id)
    if result.kind is not ResultKind.KEY_IMAGE:
        raise NotFoundError(f"Result {result_id} is no key image.")
    visit.witness.saw(visit.actor, study_id, "key images")
    return Response(key_image_png(visit.settings.spool_dir / result.path), media_type="image/png")


def _result(visit: RequestContext, result_id: int) -> tuple[ResultRow, int]:
    with visit.ledger.read() as tx:
        if (result := tx.get(ResultRow, result_id)) is None:
            raise NotFoundError(f"There is no result {result_id}.")
        return result, find_job(tx, result.job_id).study_id
