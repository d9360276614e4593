"""Keeps a study true to the PACS: whose it is, and which of its marks and outlines still exist."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from sqlalchemy import exists, or_, select

from node.errors import NeverWorksError, TryAgainError
from node.ledger.database import Ledger
from node.ledger.routing import checks, settling
from node.ledger.routing.checks import HAS_JOB
from node.ledger.routing.ownership import PacsWord, differ
from node.ledger.routing.priors import reopen_failed_searches
from node.ledger.schema.jobs import JobRow
from node.ledger.schema.studies import AskRow, InstanceRow, SetAside, StudyRow
from node.ledger.studies import holdings
from node.net.archive import archive_for
from node.net.query_retrieve import Archive, CappedError, FoundStudy
from node.receive.fetching import fetch
from node.route.forgotten import find_forgotten
from node.route.retrieval import ANNOTATION_MODALITIES, NO_IMAGES, fetch_missing
from node.route.stored import load_study
from pipelines.identity import is_result_uid
from pipelines.imaging.study import Patient
from pipelines.registry import load_pipeline, pipeline_names

_FLAWED = JobRow.flaw.is_not(None)
_FRESH_S = 300
"""A study that came whole within this time is the PACS's own latest word."""


@dataclass
class _Listing:
    """What the PACS lists of a study. Each series is asked about once."""

    archive: Archive
    study_uid: str
    modalities: dict[str, str]
    """By series."""
    _objects: dict[str, set[str]] = field(default_factory=dict)

    def has(self, series_uid: str, sop_uid: str) -> bool:
        """True also if the PACS has the series and will not say what is in it."""
        if series_uid not in self.modalities:
            return False
        if series_uid not in self._objects:
            found: list[str] = []
            with suppress(CappedError):
                found = self.archive.find_instances(self.study_uid, series_uid)
            self._objects[series_uid] = set(found)
        return sop_uid in (self._objects[series_uid] or {sop_uid})


def check_before_routing(ledger: Ledger, study_id: int) -> bool:
    """Check a study against the PACS, unless it is new and its patient is in no doubt.

    False if routing is put off, as the PACS may know of a correction and does not answer.
    """
    with ledger.read() as tx:
        study = tx.get_one(StudyRow, study_id)
        asked = exists().where(AskRow.study_id == study_id)
        known = tx.scalar(select(StudyRow.id).filter_by(id=study_id).where(or_(HAS_JOB, asked)))
    fresh = not known and study.last_received_at <= study.first_received_at + _FRESH_S
    if fresh and not _in_doubt(ledger, study_id):
        return True
    routing = ledger.settings.routing
    waited_s = ledger.clock() - study.last_received_at
    last_try = waited_s >= routing.wait_for_series_s or study.hurried_at >= study.last_received_at
    try:
        check_study(ledger, study_id, archive_for(ledger.settings), last_try=last_try, marks=True)
    except _UnsettledError as error:
        reason = f"Its patient is in doubt, and the PACS cannot be asked: {error}"
        gap_s = min(max(routing.first_poll_s, waited_s / 3), routing.longest_poll_s)
        settling.put_off(ledger, study_id, reason, gap_s)
        return False
    return True


def check_again(ledger: Ledger, study_id: int) -> None:
    """Check a routed study against the PACS, which tells of few of its changes."""
    if not checks.claim(ledger, study_id):
        return
    marks = _waited_for_mark_s(ledger, study_id) is not None
    with suppress(_UnsettledError):
        if check_study(ledger, study_id, archive_for(ledger.settings), marks=marks):
            reopen_failed_searches(ledger, study_id)
    if marks:
        watch_for_marks(ledger, study_id)


def watch_for_marks(ledger: Ledger, study_id: int) -> None:
    """Check a study that needed no mark as often as one that waits for a mark is polled."""
    if (waited_s := _waited_for_mark_s(ledger, study_id)) is not None:
        routing = ledger.settings.routing
        gap_s = min(max(routing.first_poll_s, waited_s / 3), routing.longest_poll_s)
        checks.bring_forward(ledger, study_id, gap_s)


def _waited_for_mark_s(ledger: Ledger, study_id: int) -> float | None:
    """None unless a late mark would update an answer, and the wait for one still runs."""
    with ledger.read() as tx:
        jobs = tx.scalars(select(JobRow).filter_by(study_id=study_id, is_current=True, asked=True))
        installed = [job for job in jobs if job.pipeline in pipeline_names()]
    began = [job.created_at for job in installed if load_pipeline(job.pipeline).answers_unmarked]
    if not began or ledger.settings.queried_pacs is None:
        return None
    waited_s = ledger.clock() - max(began)
    return waited_s if waited_s < ledger.settings.routing.wait_for_mark_s else None


class _UnsettledError(TryAgainError):
    """The study's patient is in doubt, and the PACS could not be heard."""


def check_study(
    ledger: Ledger,
    study_id: int,
    archive: Archive | None,
    *,
    last_try: bool = False,
    marks: bool = False,
) -> bool:
    """Set aside what does not belong. With `marks`, an answered study also gets new ones fetched.

    Returns whether the PACS was heard on the study. Raises TryAgainError only if the patient is
    in doubt, and not on the `last_try`.
    """
    found: list[FoundStudy] = []
    word = last_error = None
    try:
        if archive and (found := archive.find_patients(_study(ledger, study_id).uid)):
            word = _consult(ledger, study_id, archive, found, last_try=last_try, marks=marks)
    except TryAgainError as error:
        last_error = error
    except NeverWorksError:
        pass  # this PACS answers no queries, so the objects must speak for themselves
    if word or _in_doubt(ledger, study_id):
        checks.settle_patient(ledger, study_id, word)
    if archive is None or not (study := checks.schedule(ledger, study_id, failed=bool(last_error))):
        return False
    disowned = any(one.patient.id not in ("", study.patient_id) for one in found)
    if (
        last_error
        and not last_try
        and (disowned or _has_set_aside(ledger, study_id, SetAside.STRAY))
    ):
        raise _UnsettledError(str(last_error))
    return bool(found and not last_error)


def _consult(
    ledger: Ledger,
    study_id: int,
    archive: Archive,
    found: Sequence[FoundStudy],
    *,
    last_try: bool,
    marks: bool,
) -> PacsWord | None:
    """Bring the objects up to date. None if that leaves no doubt about the patient."""
    with ledger.read() as tx:
        study, known = tx.get_one(StudyRow, study_id), holdings.marks_in_pacs(tx, study_id)
        answered = holdings.was_answered(tx, study)
    listed = archive.find_series(study.uid)
    with suppress(NeverWorksError):
        find_forgotten(ledger, study, archive, listed)
    series = {one.uid: one.modality for one in listed}
    listing = _Listing(archive, study.uid, series)
    lost = _match_marks(ledger, study_id, listing, known)
    redrawn = lost or (marks and answered and study.instance_count)
    wanted = ANNOTATION_MODALITIES if redrawn else frozenset({"KO"})
    with ledger.read() as tx:
        flawed = exists().where(JobRow.study_id == study_id, JobRow.is_current, _FLAWED)
        if tx.scalar(select(flawed)):  # what replaces it needs the images, if they have expired
            wanted = ANNOTATION_MODALITIES.union(study.modalities.split())
    if wanted & set(series.values()):
        with suppress(NeverWorksError):
            fetch_missing(ledger, archive, study.uid, wanted)
    # Archives leave the issuer out or supply their own, so it says nothing of a correction.
    named = [replace(one.patient, issuer="") for one in found]
    recorded = holdings.patient_of(study)
    if not (any(differ(patient, recorded) for patient in named) or _in_doubt(ledger, study_id)):
        return None
    refetched = True
    try:
        _refetch(ledger, study_id, listing, named)
    except (TryAgainError, NeverWorksError) as error:
        if isinstance(error, TryAgainError) and not last_try:
            raise
        refetched = False
    # A former patient may live on in the PACS through our results alone.
    imaged = [one for one in found if not one.modalities or set(one.modalities) - NO_IMAGES]
    rows = [r for r in checks.candidates(ledger, study_id) if listing.has(r.series_uid, r.sop_uid)]
    if not imaged and refetched:  # only marks and outlines are left to tell
        claimed = {claim.patient.id for claim in checks.read_claims(ledger, rows)}
        imaged = [one for one in found if one.patient.id in claimed]
    patients = {one.patient.id: one.patient for one in imaged if one.patient.id}
    return PacsWord(
        patient=patients.popitem()[1] if len(patients) == 1 else None,
        listed={row.sop_uid for row in rows},
        refetched=refetched,
    )


def _match_marks(ledger: Ledger, study_id: int, listing: _Listing, known: dict[str, str]) -> bool:
    """Whether any has gone from the PACS. `known` are those that it had before it was asked."""
    # A PACS that has none of the images has expired the study, or is yet to receive it.
    series = listing.modalities.items()
    if all(modality in NO_IMAGES or is_result_uid(uid) for uid, modality in series):
        return False
    with ledger.read() as tx:
        rows = holdings.held_objects(tx, study_id)
    drawn = (row for row in rows if listing.modalities.get(row.series_uid) in holdings.MARKS)
    marks = known | {row.sop_uid: row.series_uid for row in drawn}
    listed = {uid: series_uid for uid, series_uid in marks.items() if listing.has(series_uid, uid)}
    back = any(row.set_aside is SetAside.DELETED and row.sop_uid in listed for row in rows)
    if listed == known and not back:
        return False
    return checks.record_marks(ledger, study_id, listed, absent=known.keys() - listed.keys())


def _refetch(ledger: Ledger, study_id: int, listing: _Listing, named: Collection[Patient]) -> None:
    """Fetch anew what may have been corrected, once for each answer and state of the study."""
    study = _study(ledger, study_id)
    if checks.was_refetched(study, named):
        return
    rows = checks.candidates(ledger, study_id)
    claims = checks.read_claims(ledger, rows)
    doubted = {claim.sop_uid for claim in claims if any(map(claim.contradicts, named))}
    by_series = defaultdict(list)
    for row in rows:
        if row.sop_uid in doubted and listing.has(row.series_uid, row.sop_uid):
            by_series[row.series_uid].append(row.sop_uid)
    for series_uid, sop_uids in by_series.items():
        fetch(ledger, listing.archive, study.uid, series_uid, sop_uids)
    # A correction may have given the objects new UIDs.
    if any(claim.scanned for claim in claims) and any(one.id != study.patient_id for one in named):
        fetch_missing(ledger, listing.archive, study.uid, study.modalities.split())
    checks.record_refetch(ledger, study_id, named)


def _has_set_aside(ledger: Ledger, study_id: int, *reasons: SetAside) -> bool:
    held = exists().where(InstanceRow.study_id == study_id, InstanceRow.set_aside.in_(reasons))
    with ledger.read() as tx:
        return bool(tx.scalar(select(held)))


def _in_doubt(ledger: Ledger, study_id: int) -> bool:
    row = _study(ledger, study_id)
    if row.undoubted_revision == row.revision:
        return False
    if _has_set_aside(ledger, study_id, *holdings.STRAYS):
        return True
    if not row.instance_count:
        return False
    study = load_study(ledger, study_id).study
    if study.conflict or study.patient.id not in ("", row.patient_id):
        return True
    checks.record_undoubted(ledger, row)
    return False


def _study(ledger: Ledger, study_id: int) -> StudyRow:
    with ledger.read() as tx:
        return tx.get_one(StudyRow, study_id)
