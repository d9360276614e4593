"""Keeps one current job for each study and pipeline as the router's plans come in."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

from sqlalchemy import select

from node.ledger.database import Transaction
from node.ledger.results.forgotten import bars_refusal
from node.ledger.results.standing import Basis, Verdict, is_good, judge, last_answer
from node.ledger.schema.jobs import UNFINISHED, Flaw, JobRow, JobState
from node.ledger.schema.studies import StudyRow
from pipelines.contract import Need

_STANDS = {
    Verdict.INPUT_LOST: "Part of what it rests on is no longer here and could not be fetched. "
    "Send the whole study, or withdraw the result and retry.",
    Verdict.PRIOR_LOST: "Its prior could not be had, and no better one was found.",
}


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What the router makes of a study for one pipeline. With a `need` it waits."""

    pipeline: str
    because: str
    asked: bool
    urgent: bool = False
    key: str = ""
    input_key: str = ""
    declined: bool = False
    need: Need | None = None
    deadline_at: float | None = None
    answer_at: float | None = None
    """When whoever asked is to hear what it waits for."""
    basis: Basis | None = None
    """None if it got no further than a wait or a fault."""
    fetch_until: float = 0
    """How long it may wait for lost inputs of the result that it would replace."""
    reason: str = ""
    advice: str = ""
    choices: list[Any] = field(default_factory=list)


def current_job(tx: Transaction, study_id: int, pipeline: str) -> JobRow | None:
    """Find the one current job of a study and pipeline."""
    return tx.scalar(
        select(JobRow).filter_by(study_id=study_id, pipeline=pipeline, is_current=True)
    )


def move(tx: Transaction, job: JobRow, state: JobState, reason: str = "") -> None:
    """Change a job's state. This is the only way, so that each change is on its timeline."""
    if job.id is None or (job.state, job.reason) != (state, reason):
        job.state, job.reason = state, reason
        tx.flush()
        tx.note(state, reason, study_id=job.study_id, job_id=job.id)
    job.holder = job.lease = job.need = job.deadline_at = job.due_at = job.published_at = None
    job.last_error = ""
    job.finished_at = None if state in UNFINISHED else tx.now
    if state is JobState.QUEUED:
        job.due_at, job.queued_at = tx.now, job.queued_at or tx.now


def place_job(tx: Transaction, study: StudyRow, plan: Plan) -> None:
    """Start, keep or end a job as the plan demands, unless the last answer is to stand."""
    if _stays_cancelled(tx, study, plan):
        return
    job = current_job(tx, study.id, plan.pipeline)
    answered = last_answer(tx, study.id, plan.pipeline)
    same = answered is not None and bool(plan.key) and answered.key == plan.key
    if answered and same and answered.flaw is Flaw.REJECTED:
        answered.flaw = None  # what had gone is back
    same = same and not (answered and answered.flaw)
    verdict = judge(tx, answered, plan.basis) if plan.basis else Verdict.GIVES_WAY
    if same:
        verdict = Verdict.NOTHING_NEW
    if verdict is Verdict.INPUT_LOST and not plan.need and plan.fetch_until > tx.now:
        reason = "Objects that the standing result rests on are no longer here."
        plan = replace(plan, need=Need.IMAGES, deadline_at=plan.fetch_until, reason=reason)
    if verdict is not Verdict.GIVES_WAY:
        if answered and not plan.need:
            let_stand(tx, study, answered, verdict)
            return
        plan = replace(plan, answer_at=None)
    if barred := plan.declined and bars_refusal(tx, study.id, plan.pipeline):
        plan = replace(plan, answer_at=None)
    if job and plan.key and job.key == plan.key and _is_under_way_or_unanswered(job, plan):
        job.revision, job.input_key = study.revision, plan.input_key
        return
    waits_on = job is answered and same and plan.need
    if job and not (job.state is JobState.WAITING and waits_on) and not _is_reusable(job):
        _retire(tx, job)
        job = None
    if job is None:
        job = JobRow(study_id=study.id, pipeline=plan.pipeline, created_at=tx.now, polls=0)
        tx.note("routed", f"To {plan.pipeline}, as {plan.because}.", study_id=study.id)
        tx.add(job)
    _set_going(tx, study, job, plan, tells=not barred and (plan.asked or answered is not None))


def let_stand(
    tx: Transaction, study: StudyRow, answered: JobRow, verdict: Verdict = Verdict.NOTHING_NEW
) -> None:
    """Make the last answer's job the current one again, in place of one that came to nothing."""
    job = current_job(tx, study.id, answered.pipeline)
    if job and job is not answered:
        if job.state in UNFINISHED:
            tx.delete(job)
        else:
            job.is_current = False
        tx.flush()
    if answered.state is JobState.WAITING:  # it has said what it waited for, and that never came
        move(tx, answered, JobState.DECLINED, answered.reason)
    if answered.reconsider and verdict is Verdict.NOTHING_NEW:
        detail = "Nothing that it rests on has changed, so it was not redone."
        tx.note("result stands", detail, study_id=study.id, job_id=answered.id)
    answered.is_current, answered.revision, answered.reconsider = True, study.revision, False
    if verdict in _STANDS:
        tx.note("result stands", _STANDS[verdict], study_id=study.id, job_id=answered.id)


def end_unfinished(
    tx: Transaction, study: StudyRow, state: JobState, reason: str, *, kept: Collection[str] = ()
) -> None:
    """End a study's unfinished jobs with no result, except those of the `kept` pipelines."""
    unfinished = select(JobRow).where(JobRow.study_id == study.id, JobRow.state.in_(UNFINISHED))
    for job in tx.scalars(unfinished).all():
        if job.pipeline not in kept:
            end_unanswered(tx, study, job, state, reason)


def end_unanswered(
    tx: Transaction, study: StudyRow, job: JobRow, state: JobState, reason: str
) -> None:
    """End a job with no result. Only a failure, which needs a person, goes before a good one."""
    move(tx, job, state, reason)
    answered = last_answer(tx, study.id, job.pipeline)
    if answered and is_good(answered) and state is not JobState.FAILED:
        let_stand(tx, study, answered)


def _stays_cancelled(tx: Transaction, study: StudyRow, plan: Plan) -> bool:
    """A cancelled job comes back only for input that concerns its own pipeline."""
    of_pipeline = select(JobRow).filter_by(study_id=study.id, pipeline=plan.pipeline)
    for job in tx.scalars(of_pipeline.filter_by(cancelled=True)).all():
        if job.revision == study.revision or (job.input_key and job.input_key == plan.input_key):
            job.revision, job.input_key = study.revision, plan.input_key
            return True
        job.input_key = ""  # it has come back, and removing that input must not cancel it again
    return False


def _is_under_way_or_unanswered(job: JobRow, plan: Plan) -> bool:
    """Whether a job with the plan's key needs nothing more."""
    if job.state is JobState.WAITING or job.release or job.cancelled:
        return False
    return not plan.need or (job.state in UNFINISHED and plan.answer_at is not None)


def _is_reusable(job: JobRow) -> bool:
    return job.state in (JobState.WAITING, JobState.QUEUED) and job.release is None


def _retire(tx: Transaction, job: JobRow) -> None:
    job.is_current = False
    if job.state is JobState.RUNNING:
        move(tx, job, JobState.DECLINED, "Its input changed while it ran.")
    elif job.state in UNFINISHED:
        move(tx, job, JobState.DECLINED, job.reason)
    tx.flush()


def _set_going(tx: Transaction, study: StudyRow, job: JobRow, plan: Plan, *, tells: bool) -> None:
    """`tells` is whether a refusal goes to the viewer."""
    if job.need is not plan.need:
        job.polls = 0
    job.key, job.revision, job.asked, job.attempts = plan.key, study.revision, plan.asked, 0
    job.advice, job.choices, job.queued_at = plan.advice, plan.choices, None
    job.input_key = plan.input_key
    job.urgent, job.answer_at = bool(job.urgent) or plan.urgent, plan.answer_at
    nowhere_to_file = plan.basis is not None and not plan.basis.own.at_hand
    if plan.need and (plan.answer_at is None or plan.answer_at > tx.now):
        move(tx, job, JobState.WAITING, plan.reason)
        job.need, job.deadline_at, job.due_at = plan.need, plan.deadline_at, tx.now
    elif plan.declined and (nowhere_to_file or not tells):
        move(tx, job, JobState.DECLINED, plan.reason)
    else:
        move(tx, job, JobState.QUEUED)  # a refusal, too, is written by a worker
