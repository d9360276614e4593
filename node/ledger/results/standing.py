"""What a result rests on, and when it must or may give way.

A good result gives way only to a better-informed one, or because what it rests on was rejected or
corrected; never because coread lost, expired or could not fetch something.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from enum import Enum, auto

from sqlalchemy import select

from node.ledger.database import Transaction
from node.ledger.outline_studies import scans_beside
from node.ledger.schema.jobs import UNFINISHED, Flaw, GroundsRow, JobRow, JobState, Release
from node.ledger.schema.studies import PriorRow, StudyRow

Digests = Mapping[str, str]
"""Of objects' content, by SOP Instance UID."""

LIVE = (Release.RELEASED, Release.HELD, Release.KEPT_BACK, Release.SILENT)


@dataclass(frozen=True, kw_only=True)
class ResultInput:
    """A study as an analysis finds it."""

    uid: str
    at_hand: Digests
    read: Digests


@dataclass(frozen=True, kw_only=True)
class Basis:
    """What a new answer would rest on."""

    own: ResultInput
    prior: ResultInput | None = None
    no_prior: bool = False
    """One was sought, in vain."""
    asked: bool = True
    refuses: bool = False
    conflict: bool = False
    """The study mixes patients."""
    annotated_at: float = 0
    """When the newest annotation came that could account for this answer."""


class Verdict(Enum):
    """Whether the last answer gives way to a new one, or else why it stands."""

    GIVES_WAY = auto()
    NOTHING_NEW = auto()
    INPUT_LOST = auto()
    """There is something new, but part of what the result rests on is not at hand."""
    PRIOR_LOST = auto()


def last_answer(tx: Transaction, study_id: int, pipeline: str) -> JobRow | None:
    """The latest job whose result was neither replaced nor taken back for a flaw."""
    answers = select(JobRow).filter_by(study_id=study_id, pipeline=pipeline)
    job = tx.scalar(
        answers.where(JobRow.release != Release.REPLACED).order_by(JobRow.id.desc()).limit(1)
    )
    if job and job.release is Release.WITHDRAWN and (job.flaw or job.reconsider):
        return None
    return job


def is_good(job: JobRow | None) -> bool:
    """Whether a job has findings that stand."""
    return bool(job and job.state is JobState.DONE and job.release in LIVE and not job.flaw)


def record_grounds(tx: Transaction, job: JobRow, basis: Basis) -> None:
    """Record what an answer rests on: what was read or, for a refusal, all that was there."""
    for source in filter(None, (basis.own, None if basis.refuses else basis.prior)):
        digests = dict(source.at_hand if basis.refuses else source.read)
        tx.merge(
            GroundsRow(
                job_id=job.id, study_uid=source.uid, digests=digests, exact=not basis.refuses
            )
        )


def prior_uid_of(tx: Transaction, job: JobRow) -> str | None:
    """The study that a job's result was compared with."""
    own_uid = tx.get_one(StudyRow, job.study_id).uid
    of_job = select(GroundsRow.study_uid).filter_by(job_id=job.id)
    return tx.scalar(of_job.where(GroundsRow.study_uid != own_uid))


def judge(tx: Transaction, standing: JobRow | None, basis: Basis) -> Verdict:
    """Whether the last answer gives way to one on this basis. The router and workers both ask."""
    if standing is None or standing.flaw:
        return Verdict.GIVES_WAY
    if standing.state is not JobState.DONE and not basis.refuses:
        return Verdict.GIVES_WAY
    if basis.conflict:
        return Verdict.NOTHING_NEW
    rows = tx.scalars(select(GroundsRow).filter_by(job_id=standing.id))
    grounds = {row.study_uid: row for row in rows}
    own = grounds.pop(basis.own.uid, None)
    wanted = standing.reconsider or (basis.asked and not standing.asked)
    annotated = basis.annotated_at > (standing.started_at or 0)
    lost = _lacks(basis.own, own) and standing.release is not Release.WITHDRAWN
    if basis.refuses:
        if grounds and basis.no_prior:
            return Verdict.PRIOR_LOST
        known = own.digests if own else {}
        if standing.state is JobState.DONE:
            told = bool(known) and (wanted or annotated or _corrects(basis.own, own))
        else:
            changed = bool(known) and known != basis.own.at_hand
            told = wanted or changed or standing.state is JobState.FAILED
        return Verdict.GIVES_WAY if told and not lost else Verdict.NOTHING_NEW
    news = wanted or (_differs(basis.own, own) if own and own.digests else annotated)
    if lost:
        return Verdict.INPUT_LOST if news else Verdict.NOTHING_NEW
    return _judge_priors(tx, standing, next(iter(grounds.values()), None), basis.prior, news=news)


def inputs_rejected(
    tx: Transaction, study: StudyRow, sop_uids: Collection[str], *, unsafe: bool = False
) -> None:
    """Flag the results that rest on objects of a locked study that have stopped counting."""
    gone = set(sop_uids)
    # An outline that was saved under its own Study UID is among the grounds of its images' study.
    for scan_id in scans_beside(tx, study):
        inputs_rejected(tx, _lock(tx, scan_id), gone)
    for job, grounds in _resting_on(tx, study, or_its_patient=True):
        unknown = grounds.study_uid == study.uid and not grounds.digests
        if job.state is not JobState.DONE:  # a refusal does no harm, but its reason may change
            job.reconsider |= bool(gone & grounds.digests.keys())
            grounds.digests = {uid: one for uid, one in grounds.digests.items() if uid not in gone}
        elif gone & grounds.digests.keys() or (unsafe and gone and unknown):
            _flag(tx, study, job, Flaw.UNSAFE if unsafe else Flaw.REJECTED)
    if gone:
        _overtake_comparisons(tx, study)


def patient_corrected(tx: Transaction, study: StudyRow) -> None:
    """Flag the results of, and comparisons with, a locked study that is another patient's."""
    own = select(JobRow).filter_by(study_id=study.id).where(JobRow.release.is_not(None))
    for job in tx.scalars(own).all():
        _flag(tx, study, job, Flaw.WRONG_PATIENT)
    for job, _ in _resting_on(tx, study):
        if job.study_id != study.id:
            _flag(tx, study, job, Flaw.UNSAFE)
    _overtake_comparisons(tx, study)


def rested_on(tx: Transaction, study: StudyRow) -> set[str]:
    """The objects of a study that findings rest on, including those that have expired here."""
    return {uid for job, one in _resting_on(tx, study) if is_good(job) for uid in one.digests}


def route_afresh(tx: Transaction, study: StudyRow) -> None:
    """Route a locked study again, and overtake its jobs that are under way."""
    study.revision += 1
    study.route_soon(tx.now)


def _judge_priors(
    tx: Transaction,
    standing: JobRow,
    old: GroundsRow | None,
    new: ResultInput | None,
    *,
    news: bool,
) -> Verdict:
    if old is None:
        return Verdict.GIVES_WAY if news or new else Verdict.NOTHING_NEW
    if new and new.uid == old.study_uid:
        if not (news or (old.digests and _differs(new, old))):
            return Verdict.NOTHING_NEW
        return Verdict.PRIOR_LOST if _lacks(new, old) else Verdict.GIVES_WAY
    search = tx.get(PriorRow, (standing.study_id, standing.pipeline))
    former = tx.scalar(select(StudyRow).filter_by(uid=old.study_uid))
    if new:
        started = tx.scalar(select(StudyRow.started).filter_by(uid=new.uid))
        later = not (former and former.started and started) or started > former.started
        if later or (search and search.wanted_uid == new.uid):
            return Verdict.GIVES_WAY
    # New input may show that the former prior, though it is here, is not comparable after all.
    weighed = former and former.instance_count and search and not search.failed
    unchosen = search and search.wanted_uid in (None, old.study_uid)
    return Verdict.GIVES_WAY if news and weighed and unchosen else Verdict.PRIOR_LOST


def _lacks(source: ResultInput, grounds: GroundsRow | None) -> bool:
    return bool(grounds and grounds.digests.keys() - source.at_hand.keys())


def _corrects(source: ResultInput, grounds: GroundsRow | None) -> bool:
    digests = grounds.digests if grounds and grounds.exact else {}
    return any(source.at_hand.get(uid, digest) != digest for uid, digest in digests.items())


def _differs(source: ResultInput, grounds: GroundsRow) -> bool:
    """Whether it reads something new, or has reason to leave out something that is at hand."""
    left_out = (grounds.digests.keys() & source.at_hand.keys()) - source.read.keys()
    new = source.read.items() - grounds.digests.items()
    return bool(new or (left_out and grounds.exact and not _lacks(source, grounds)))


def _resting_on(
    tx: Transaction, study: StudyRow, *, or_its_patient: bool = False
) -> list[tuple[JobRow, GroundsRow]]:
    """An outline that was saved as a study of its own counts with the study that it lies on."""
    uids = [study.uid]
    if or_its_patient and study.patient_id:
        uids += tx.scalars(select(StudyRow.uid).filter_by(patient_id=study.patient_id))
    pairs = select(JobRow, GroundsRow).join(GroundsRow).where(GroundsRow.study_uid.in_(uids))
    return [(job, one) for job, one in tx.execute(pairs.where(JobRow.release != Release.REPLACED))]


def _flag(tx: Transaction, changed: StudyRow, job: JobRow, flaw: Flaw) -> None:
    study = changed if job.study_id == changed.id else _lock(tx, job.study_id)
    job.flaw = max(job.flaw or flaw, flaw, key=list(Flaw).index)
    study.last_received_at = tx.now  # what replaces it gets the full waits
    route_afresh(tx, study)


def _overtake_comparisons(tx: Transaction, prior: StudyRow) -> None:
    """A comparison that is under way has read the prior as it was."""
    comparing = select(PriorRow.study_id).filter_by(prior_id=prior.id)
    busy = select(JobRow.study_id).where(
        JobRow.study_id.in_(comparing), JobRow.state.in_(UNFINISHED)
    )
    for study_id in sorted(set(tx.scalars(busy))):
        route_afresh(tx, _lock(tx, study_id))


def _lock(tx: Transaction, study_id: int) -> StudyRow:
    return tx.lock_study(study_id) or tx.get_one(StudyRow, study_id)
