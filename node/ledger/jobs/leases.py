"""A worker's hold on a job: taking it, keeping it, and ending it with or without results."""

import uuid
from collections.abc import Sequence
from typing import Any

from sqlalchemy import select, update

from node.config import Settings
from node.ledger.database import Ledger, Transaction
from node.ledger.jobs.upsert import let_stand, move
from node.ledger.notifying import notify_of_end
from node.ledger.results.releases import review_results
from node.ledger.results.standing import Basis, Verdict, is_good, judge, last_answer, record_grounds
from node.ledger.schema.jobs import FindingsRow, JobRow, JobState, ResultRow
from node.ledger.schema.operations import Pausable, PauseRow
from node.ledger.schema.studies import StudyRow
from node.messages.content import ResultContent

# Once its attempts are spent a job gets this many more, only to tell the viewer that it failed.
_REPORTING_ATTEMPTS = 2
_OUTAGE_PAUSE_S, _OUTAGE_PATIENCE_S = 15, 24 * 3600


def lock_job(tx: Transaction, job_id: int) -> tuple[StudyRow, JobRow] | None:
    """Lock a job's study, and read both afresh."""
    study_id = tx.scalar(select(JobRow.study_id).filter_by(id=job_id))
    study = None if study_id is None else tx.lock_study(study_id)
    job = tx.get(JobRow, job_id, populate_existing=True)
    return (study, job) if study and job else None


def claim(ledger: Ledger, job_id: int, holder: str) -> JobRow | None:
    """Take a queued job and count the attempt. A repeated or stale message gets None."""
    with ledger.write() as tx:
        locked = lock_job(tx, job_id)
        if locked is None or locked[1].state is not JobState.QUEUED:
            return None
        study, job = locked
        if tx.get(PauseRow, (Pausable.PIPELINE, job.pipeline)):
            job.due_at, job.published_at = tx.now, None
            return None
        if _overtaken(tx, study, job):
            return None
        move(tx, job, JobState.RUNNING, job.reason)
        job.attempts += 1
        job.holder, job.lease, job.started_at = holder, uuid.uuid4().hex, tx.now
        job.due_at = tx.now + ledger.settings.work.lease_s
        return job


def is_spent(settings: Settings, job: JobRow) -> bool:
    """Whether a claimed job is only to report its failure."""
    return job.attempts > settings.work.attempts


def renew(ledger: Ledger, claimed: JobRow) -> None:
    """Extend the lease of a job that is still running."""
    with ledger.write() as tx:
        held = update(JobRow).filter_by(id=claimed.id, lease=claimed.lease)
        tx.execute(held.values(due_at=tx.now + ledger.settings.work.lease_s))


def finish(
    ledger: Ledger,
    claimed: JobRow,
    key: str,
    entry: dict[str, Any],
    results: Sequence[ResultRow],
    basis: Basis | None = None,
    content: ResultContent | None = None,
) -> bool:
    """Commit a job's results with their deliveries, and say whether they were taken.

    They are if the job is still this worker's and current, and the last answer gives way to them.
    Only word of a failure has no `basis`.
    """
    with ledger.write() as tx:
        locked = _still_held(tx, claimed)
        if locked is None:
            return False
        study, job = locked
        if _overtaken(tx, study, job):
            return False
        state, reason = JobState(entry["status"]), entry["reason"] or ""
        answered = last_answer(tx, study.id, job.pipeline)
        if state is JobState.FAILED and is_good(answered):
            _end(tx, ledger.settings, job, state, reason)
            return False
        if answered and basis and (verdict := judge(tx, answered, basis)) is not Verdict.GIVES_WAY:
            if reason:
                tx.note("result stands", f"A new analysis declined: {reason}", study_id=study.id)
            let_stand(tx, study, answered, verdict)
            return False
        if job.answer_at is not None and state is JobState.DECLINED:
            move(tx, job, JobState.WAITING, reason)
            study.route_soon(tx.now)
        else:
            _end(tx, ledger.settings, job, state, reason)
        job.key, job.conclusion, job.advice = key, entry["conclusion"], entry.get("advice", "")
        job.answer_at = None
        stored = content.as_json() if content else None
        tx.add(FindingsRow(job_id=job.id, entry=entry, message_content=stored))
        tx.add_all(results)
        if results:
            if basis:
                record_grounds(tx, job, basis)
            review_results(tx, ledger.settings, job)
        return True


def postpone(ledger: Ledger, claimed: JobRow, reason: str) -> None:
    """Hand a job back to the router, at no cost to its attempts."""
    with ledger.write() as tx:
        if locked := _still_held(tx, claimed):
            move(tx, locked[1], JobState.WAITING, reason)
            locked[0].route_soon(tx.now)


def fail(ledger: Ledger, claimed: JobRow, reason: str, *, final: bool = False) -> None:
    """End an attempt. `final` is for a hang or lack of memory, which would only recur."""
    settings = ledger.settings
    with ledger.write() as tx:
        locked = _still_held(tx, claimed)
        if locked is None:
            return
        job = locked[1]
        if is_spent(settings, job):
            reason = job.reason  # the first cause matters more than a failure to report it
        elif final:
            job.attempts = settings.work.attempts
        if job.attempts >= settings.work.attempts + _REPORTING_ATTEMPTS:
            _end(tx, settings, job, JobState.FAILED, reason)
            return
        move(tx, job, JobState.QUEUED, reason)
        if job.attempts < settings.work.attempts:
            job.due_at = tx.now + job.attempts**2


def hold_back(ledger: Ledger, claimed: JobRow, reason: str) -> None:
    """End an attempt that met an outage, such as a full disk. For a day it is free."""
    with ledger.write() as tx:
        if (locked := _still_held(tx, claimed)) is None:
            return
        job = locked[1]
        waited_s = tx.now - (job.queued_at or tx.now)
        if waited_s < _OUTAGE_PATIENCE_S:
            move(tx, job, JobState.QUEUED, job.reason if is_spent(ledger.settings, job) else reason)
            job.attempts -= 1
            job.due_at = tx.now + max(_OUTAGE_PAUSE_S, min(waited_s / 4, 600))
            return
    fail(ledger, claimed, reason)


def reclaim_expired(ledger: Ledger) -> None:
    """End the attempts whose leases have run out."""
    with ledger.read() as tx:
        running = select(JobRow).filter_by(state=JobState.RUNNING)
        expired = tx.scalars(running.where(JobRow.due_at < tx.now)).all()
    for job in expired:
        fail(ledger, job, "Its worker fell silent.")


def reclaim_from(ledger: Ledger, holder: str, *, stopped_by_us: bool) -> None:
    """Take back the job of a worker that is known to have gone."""
    with ledger.read() as tx:
        held = tx.scalars(select(JobRow).filter_by(state=JobState.RUNNING, holder=holder)).all()
    for claimed in held:
        if not stopped_by_us:
            fail(ledger, claimed, "Its worker died, perhaps for lack of memory.")
            continue
        with ledger.write() as tx:
            if locked := _still_held(tx, claimed):
                locked[1].attempts -= 1
                move(tx, locked[1], JobState.QUEUED, locked[1].reason)


def _still_held(tx: Transaction, claimed: JobRow) -> tuple[StudyRow, JobRow] | None:
    locked = lock_job(tx, claimed.id)
    return locked if locked and locked[1].lease == claimed.lease else None


def _overtaken(tx: Transaction, study: StudyRow, job: JobRow) -> bool:
    """Input that came after routing may be a correction, so nothing goes out until it settles."""
    if job.revision == study.revision:
        return False
    move(tx, job, JobState.WAITING, "More of the study is arriving.")
    study.route_soon(tx.now)
    return True


def _end(tx: Transaction, settings: Settings, job: JobRow, state: JobState, reason: str) -> None:
    move(tx, job, state, reason)
    notify_of_end(tx, settings, job)
