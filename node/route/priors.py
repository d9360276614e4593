"""Finds the patient's latest earlier comparable study, in our spool or on the PACS."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import select

from node.analysis import run
from node.analysis.comparing import none_comparable, patient_conflict, why_no_search, why_not_prior
from node.analysis.run import request_on
from node.errors import NeverWorksError, TryAgainError
from node.ledger.database import Ledger
from node.ledger.jobs.upsert import current_job
from node.ledger.routing.priors import record_prior_busy, record_search
from node.ledger.schema.jobs import JobRow, JobState
from node.ledger.schema.studies import InstanceRow, PriorRow, StudyRow
from node.ledger.studies.marks import DORMANT
from node.logs import describe, log_failure
from node.net.archive import archive_for
from node.net.query_retrieve import Archive
from node.route.checking import check_study
from node.route.retrieval import ANNOTATION_MODALITIES, NO_IMAGES, fetch_missing
from node.route.stored import StoredStudy, load_study
from pipelines.contract import Need, NoPrior, Ready
from pipelines.errors import InputError
from pipelines.imaging.study import Patient, Study
from pipelines.registry import load_pipeline


class PriorBusyError(Exception):
    """The earlier study is found, but is still arriving or being analysed."""


@dataclass(frozen=True)
class Candidate:
    """An earlier study that may serve as the prior."""

    uid: str
    patient: Patient
    started: datetime | None
    modalities: frozenset[str]
    description: str
    on_pacs: bool


def search_for_prior(ledger: Ledger, job: JobRow) -> None:
    """Search the spool and the PACS for a waiting job's prior.

    Record the outcome and route the study again, or raise `TryAgainError` while time is left.
    """
    stored = load_study(ledger, job.study_id)
    with ledger.read() as tx:
        search = tx.get(PriorRow, (job.study_id, job.pipeline))
    wanted_uid = search.wanted_uid if search else None
    last_try = ledger.clock() >= (job.deadline_at or 0)
    try:
        found = _search(ledger, job, stored, archive_for(ledger.settings), wanted_uid, last_try)
    except (TryAgainError, NeverWorksError) as error:
        # A result that stands without a prior is not kept waiting for the PACS to come back.
        if isinstance(error, TryAgainError) and not (last_try or _is_optional(ledger, job, stored)):
            raise
        found = _search(ledger, job, stored, None, wanted_uid, last_try=True)
        if isinstance(found, NoPrior):
            found = NoPrior(f"The PACS could not be searched for an earlier study: {error}", True)
    except PriorBusyError:
        return record_prior_busy(ledger, job.id)
    except Exception as error:  # noqa: BLE001 - the wait must end whatever went wrong
        log_failure(f"The search for job {job.id}'s prior", error)
        found = NoPrior(f"The search for an earlier study failed: {describe(error)}", True)
    record_search(ledger, job, stored.row.revision, wanted_uid, found)


def check_chosen_prior(ledger: Ledger, job: JobRow, study_uid: str) -> None:
    """Raise `InputError`, with the reason, unless a job may compare with this study."""
    stored = load_study(ledger, job.study_id)
    try:
        found = _search(ledger, job, stored, archive_for(ledger.settings), study_uid, last_try=True)
    except (TryAgainError, NeverWorksError) as error:
        found = _search(ledger, job, stored, None, study_uid, last_try=True)
        if isinstance(found, NoPrior):
            raise InputError(f"That study could not be checked with the PACS: {error}") from None
    if isinstance(found, NoPrior):
        raise InputError(f"That study cannot be the prior. {found.reason}")


def earlier_studies(ledger: Ledger, study: Study, archive: Archive | None) -> list[Candidate]:
    """The earlier studies with the same Patient ID and a modality in common, latest first."""
    with ledger.read() as tx:
        same_id = select(StudyRow).filter_by(patient_id=study.patient.id)
        rows = tx.scalars(same_id.where(StudyRow.instance_count > 0)).all()
        with_dormant = same_id.with_only_columns(StudyRow.uid).join(InstanceRow).where(DORMANT)
        marked_here = set(tx.scalars(with_dormant)) if archive else set()
    candidates = {
        row.uid: Candidate(
            row.uid,
            Patient(row.patient_id, row.issuer, row.patient_name, row.birth_date, row.sex),
            row.started,
            frozenset(row.modalities.split()),
            row.description,
            on_pacs=False,
        )
        for row in rows
    }
    for found in archive.find_studies(patient_id=study.patient.id) if archive else ():
        # The PACS may hold no more of a study than our own results.
        held = candidates.get(found.uid)
        modalities = frozenset(found.modalities).union(held.modalities if held else ())
        if modalities and found.uid in marked_here:
            modalities |= {"PR"}
        started = held.started if held else found.started
        candidates[found.uid] = Candidate(
            found.uid, found.patient, started, modalities, found.description, on_pacs=True
        )
    own = _imaging_modalities(study)
    earlier = [
        candidate
        for candidate in candidates.values()
        if candidate.uid != study.uid
        and candidate.started
        and study.started
        and candidate.started < study.started
        and (not candidate.modalities or _imaged_by(candidate.modalities) & own)
    ]
    return sorted(earlier, key=lambda candidate: candidate.started or datetime.min, reverse=True)


def _search(
    ledger: Ledger,
    job: JobRow,
    stored: StoredStudy,
    archive: Archive | None,
    wanted_uid: str | None,
    last_try: bool,
) -> StudyRow | NoPrior:
    study = stored.study
    if reason := why_no_search(study):
        return NoPrior(reason)
    candidates = earlier_studies(ledger, study, archive)
    if wanted_uid:
        candidates = [candidate for candidate in candidates if candidate.uid == wanted_uid]
        if not candidates:
            return NoPrior("The study chosen for comparison is not an earlier one of this patient.")
    if not candidates:
        return none_comparable(())
    request = request_on(ledger.settings, study, job.pipeline, asked=job.asked)
    marked_only, passed_over = _is_optional(ledger, job, stored), []
    tries_left = ledger.settings.routing.priors_tried
    for candidate in candidates:
        if not tries_left:
            passed_over.append("older studies were not tried")
            break
        reason = patient_conflict(study.patient, candidate.patient)
        if reason is None and marked_only and not wanted_uid and _is_unmarked(candidate):
            reason = "it holds no outline or mark"
        if reason is None:
            tries_left -= 1
            earlier = _retrieve(ledger, job, study, candidate, archive, last_try)
            if earlier is None:
                reason = "it holds no such images"
            elif not (reason := why_not_prior(load_pipeline(job.pipeline), request, earlier.study)):
                return earlier.row
        if wanted_uid:
            return NoPrior(f"The study chosen is not comparable: {reason.rstrip('.')}.")
        passed_over.append(f"{candidate.started:%Y-%m-%d}: {reason}")
    return none_comparable(passed_over)


def _is_optional(ledger: Ledger, job: JobRow, stored: StoredStudy) -> bool:
    """Whether the pipeline has all that it needs without a prior: see `Ready.wants_prior`."""
    request = request_on(ledger.settings, stored.study, job.pipeline, asked=job.asked)
    return isinstance(run.select(load_pipeline(job.pipeline), request), Ready)


def _is_unmarked(candidate: Candidate) -> bool:
    """By the PACS's list of its modalities, which saves fetching it to find out."""
    listed = candidate.modalities
    return candidate.on_pacs and bool(listed) and listed.isdisjoint(ANNOTATION_MODALITIES)


def _retrieve(
    ledger: Ledger,
    job: JobRow,
    study: Study,
    candidate: Candidate,
    archive: Archive | None,
    last_try: bool,
) -> StoredStudy | None:
    if archive and candidate.on_pacs:
        modalities = _imaging_modalities(study) | ANNOTATION_MODALITIES
        fetch_missing(ledger, archive, candidate.uid, modalities)
        with ledger.read() as tx:
            study_id = tx.scalar(select(StudyRow.id).filter_by(uid=candidate.uid))
        if study_id:
            check_study(ledger, study_id, archive, last_try=last_try)
    with ledger.read() as tx:
        row = tx.scalar(select(StudyRow).filter_by(uid=candidate.uid))
        if row is None or not row.instance_count:
            return None
        own_job = current_job(tx, row.id, job.pipeline)
    # Its findings carry the tracking ids that this study's must continue.
    analysing = own_job and (
        own_job.state in (JobState.QUEUED, JobState.RUNNING) or own_job.need is Need.PRIOR
    )
    if not last_try and (row.route_at is not None or analysing):
        raise PriorBusyError
    return load_study(ledger, row.id)


def _imaging_modalities(study: Study) -> frozenset[str]:
    return _imaged_by(frozenset(instance.modality for instance in study.instances))


def _imaged_by(modalities: frozenset[str]) -> frozenset[str]:
    """A report with no images may be a total-body photography capture without its tiles."""
    if "SR" in modalities and modalities <= NO_IMAGES:
        modalities |= {"XC"}
    return modalities - ANNOTATION_MODALITIES
