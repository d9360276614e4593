"""What an admin can do to studies and jobs. Each command leaves a line in the audit trail."""

from sqlalchemy import delete, select, update

from node.config import Settings
from node.ledger.database import Transaction
from node.ledger.jobs.leases import lock_job
from node.ledger.jobs.upsert import current_job, end_unanswered
from node.ledger.results.releases import release
from node.ledger.results.standing import is_good, last_answer, prior_uid_of
from node.ledger.schema.jobs import UNFINISHED, JobRow, JobState, Release
from node.ledger.schema.monitor import WithdrawalRow
from node.ledger.schema.operations import Pausable, PauseRow
from node.ledger.schema.studies import AskRow, PriorRow, StudyRow
from pipelines.errors import InputError
from pipelines.registry import load_pipeline


def ask(tx: Transaction, actor: str, study_id: int, pipeline: str) -> None:
    """Run a pipeline on a study, as if it had been sent to that pipeline's AE title."""
    load_pipeline(pipeline)
    study = _study_with_images(tx, study_id)
    tx.merge(AskRow(study_id=study_id, pipeline=pipeline, asked_at=tx.now))
    _take_up_again(tx, study_id, pipeline)
    if (answered := last_answer(tx, study_id, pipeline)) and is_good(answered):
        answered.reconsider = True
    study.pushed = True
    study.route_soon(tx.now)
    tx.note("asked", pipeline, study_id=study_id, actor=actor)


def run_now(tx: Transaction, actor: str, study_id: int) -> None:
    """End the quiet period and every wait, and go on with what has arrived."""
    study = _study_with_images(tx, study_id)
    study.route_at = study.hurried_at = tx.now
    study.routing_until = 0
    tx.note("run now", study_id=study_id, actor=actor)


def end_wait(tx: Transaction, actor: str, job_id: int) -> None:
    """Go on at once with the study of a job that is waiting."""
    if (job := locked_job(tx, job_id)).state is not JobState.WAITING:
        raise InputError(f"Job {job_id} is {job.state}, not waiting.")
    run_now(tx, actor, job.study_id)


def retry(tx: Transaction, actor: str, job_id: int) -> None:
    """Route a finished job's study afresh, with the settings and model now in force."""
    study, job = _current(tx, job_id)
    if job.state in UNFINISHED:
        raise InputError(f"Job {job_id} is still {job.state}.")
    _study_with_images(tx, study.id)
    search = tx.get(PriorRow, (study.id, job.pipeline))
    if search:
        search.revision = None
    if job.state is not JobState.DONE or job.release is Release.WITHDRAWN:
        job.key = ""  # a standing result is run again only if something has changed
    _take_up_again(tx, study.id, job.pipeline)
    if answered := last_answer(tx, study.id, job.pipeline):
        answered.reconsider = True
    if job.asked:
        tx.merge(AskRow(study_id=study.id, pipeline=job.pipeline, asked_at=tx.now))
    study.route_soon(tx.now)
    tx.note("retried", study_id=study.id, job_id=job_id, actor=actor)


def cancel(tx: Transaction, actor: str, job_id: int) -> None:
    """Stop a job, or give up on a failed one, which lets retention remove its images."""
    study, job = _current(tx, job_id)
    if job.state in (JobState.DONE, JobState.DECLINED):
        raise InputError(f"Job {job_id} is already {job.state}.")
    job.revision, job.cancelled = study.revision, True
    end_unanswered(tx, study, job, JobState.DECLINED, f"Cancelled by {actor}.")
    drop_chosen_prior(tx, study.id, job.pipeline)
    tx.note("cancelled", study_id=study.id, job_id=job_id, actor=actor)


def raise_priority(tx: Transaction, actor: str, job_id: int) -> None:
    """Make an unfinished job and its study urgent."""
    study, job = _current(tx, job_id)
    if job.state not in UNFINISHED:
        raise InputError(f"Job {job_id} is already {job.state}.")
    job.urgent = study.urgent = True
    if job.state is not JobState.RUNNING and job.due_at is not None:
        job.due_at = tx.now  # a second message overtakes the first, which then finds nothing
    tx.note("made urgent", study_id=study.id, job_id=job_id, actor=actor)


def approve(tx: Transaction, settings: Settings, actor: str, job_id: int) -> None:
    """Send a result that was held for approval, or kept back."""
    study, job = _held(tx, job_id, Release.KEPT_BACK)
    if job.flaw:
        raise InputError(f"Job {job_id} rests on something that was rejected or corrected.")
    release(tx, settings, job)
    tx.note("approved", study_id=study.id, job_id=job_id, actor=actor)


def reject(tx: Transaction, actor: str, job_id: int) -> None:
    """Keep a held result from being sent, unless someone approves it later."""
    study, job = _held(tx, job_id)
    job.release = Release.KEPT_BACK
    tx.note("not approved", study_id=study.id, job_id=job_id, actor=actor)


def choose_prior(tx: Transaction, actor: str, job_id: int, study_uid: str | None) -> None:
    """Compare with this study, if it passes the usual checks. None goes back to the latest."""
    study, job = _current(tx, job_id)
    _study_with_images(tx, study.id)
    _take_up_again(tx, study.id, job.pipeline)
    tx.merge(
        PriorRow(study_id=study.id, pipeline=job.pipeline, wanted_uid=study_uid, revision=None)
    )
    study.route_soon(tx.now)
    started = tx.scalar(select(StudyRow.started).filter_by(uid=study_uid))
    which = f"The study of {started:%Y-%m-%d}" if started else "A study that is yet to be fetched"
    tx.note("prior chosen", which if study_uid else "The latest", study_id=study.id, actor=actor)


def drop_chosen_prior(tx: Transaction, study_id: int, pipeline: str) -> bool:
    """Go back from an admin's choice to the prior of the standing result. False if it is that."""
    search, answered = tx.get(PriorRow, (study_id, pipeline)), last_answer(tx, study_id, pipeline)
    if not (search and search.wanted_uid and answered and is_good(answered)):
        return False
    if (former_uid := prior_uid_of(tx, answered)) == search.wanted_uid:
        return False
    search.wanted_uid, search.revision = former_uid, None
    search.prior_id = tx.scalar(select(StudyRow.id).filter_by(uid=former_uid))
    return True


def set_paused(tx: Transaction, actor: str, kind: Pausable, name: str, *, paused: bool) -> None:
    """Pause or resume a pipeline or a destination."""
    if paused:
        tx.merge(PauseRow(kind=kind, name=name))
    else:
        tx.execute(delete(PauseRow).filter_by(kind=kind, name=name))
    tx.note("paused" if paused else "resumed", f"{kind} {name}", actor=actor)


def confirm_removal(tx: Transaction, actor: str, task_id: int, how: str = "by hand") -> None:
    """Close the task of getting a withdrawn result out of a destination."""
    task = open_withdrawal(tx, task_id)
    job = locked_job(tx, task.job_id)
    task.confirmed_by, task.confirmed_at = actor, tx.now
    detail = f"from {task.destination}, {how}"
    tx.note("removal confirmed", detail, study_id=job.study_id, job_id=job.id, actor=actor)


def open_withdrawal(tx: Transaction, task_id: int) -> WithdrawalRow:
    """Find a withdrawal's task, and refuse one that is closed."""
    task = tx.find(WithdrawalRow, task_id)
    if task.confirmed_at:
        raise InputError(f"{task.confirmed_by} has already confirmed this removal.")
    return task


def locked_job(tx: Transaction, job_id: int) -> JobRow:
    """Find a job and lock its study, or refuse the command."""
    if (locked := lock_job(tx, job_id)) is None:
        raise InputError(f"There is no job {job_id}.")
    return locked[1]


def _take_up_again(tx: Transaction, study_id: int, pipeline: str) -> None:
    cancelled = update(JobRow).filter_by(study_id=study_id, pipeline=pipeline, cancelled=True)
    tx.execute(cancelled.values(key="", cancelled=False))


def _study_with_images(tx: Transaction, study_id: int) -> StudyRow:
    study = tx.lock_study(study_id)
    if study is None:
        raise InputError(f"There is no study {study_id}.")
    if not study.instance_count:
        raise InputError(f"The images of study {study_id} are no longer here. Send it again.")
    return study


def _current(tx: Transaction, job_id: int) -> tuple[StudyRow, JobRow]:
    job = locked_job(tx, job_id)
    study = tx.get_one(StudyRow, job.study_id)
    if not job.is_current:
        newer = current_job(tx, study.id, job.pipeline)
        raise InputError(f"Job {job_id} has given way to job {newer and newer.id}.")
    return study, job


def _held(tx: Transaction, job_id: int, *also: Release) -> tuple[StudyRow, JobRow]:
    study, job = _current(tx, job_id)
    if job.release not in (Release.HELD, *also):
        raise InputError(f"Job {job_id} has no result that awaits approval.")
    return study, job
