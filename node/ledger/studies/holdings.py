"""Which of a study's objects count, and whose study it is. Every call needs the study's lock."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from sqlalchemy import exists, func, select

from node.ledger.database import Transaction
from node.ledger.outcomes import drop_outcomes
from node.ledger.results import standing
from node.ledger.schema.jobs import GroundsRow, JobRow
from node.ledger.schema.studies import (
    InstanceRow,
    OtherPatientRow,
    PacsMarkRow,
    Rejection,
    RejectionRow,
    SetAside,
    StudyRow,
)
from node.ledger.studies.rejection_notes import RejectionNote
from pipelines.errors import InputError
from pipelines.imaging.identity import StudyIdentity
from pipelines.imaging.study import Patient
from pipelines.wording import counted

COUNTS = InstanceRow.set_aside.is_(None)
FIRST_CHECK_S = 120
MARKS = frozenset({"PR", "SR", "SEG", "RTSTRUCT"})
"""The modalities that marks and outlines come in."""
STRAYS = (SetAside.STRAY, SetAside.DISMISSED)
_UNSAFE = (Rejection.PATIENT_SAFETY, Rejection.WRONG_WORKLIST_ENTRY)
_GRAVITY = (Rejection.RETENTION_EXPIRED, Rejection.QUALITY, *_UNSAFE)


def held_objects(tx: Transaction, study_id: int) -> Sequence[InstanceRow]:
    """List a study's objects, including those that are set aside."""
    rows = select(InstanceRow).filter_by(study_id=study_id)
    return tx.scalars(rows.execution_options(populate_existing=True)).all()


def rejections(tx: Transaction, study_id: int) -> dict[str, RejectionRow]:
    """Give a study's rejections, by the SOP Instance UID that each names."""
    rows = tx.scalars(select(RejectionRow).filter_by(study_id=study_id))
    return {row.sop_uid: row for row in rows}


def was_answered(tx: Transaction, study: StudyRow) -> bool:
    """Whether a result or a refusal was ever made for it."""
    answers = exists().where(JobRow.study_id == study.id, JobRow.release.is_not(None))
    return bool(tx.scalar(select(answers)))


def vouched_for(tx: Transaction, study: StudyRow) -> set[str]:
    """The objects that were taken as this study's by an answer, or by a rejection note."""
    grounds = tx.scalars(select(GroundsRow.digests).filter_by(study_uid=study.uid))
    return {uid for digests in grounds for uid in digests} | rejections(tx, study.id).keys()


def patient_of(study: StudyRow) -> Patient:
    """Give a study's patient as the ledger has them."""
    return Patient(study.patient_id, study.issuer, study.patient_name, study.birth_date, study.sex)


def obey_notes(tx: Transaction, study: StudyRow, notes: Mapping[str, RejectionNote]) -> None:
    """Record new notes, by their own UIDs, and set aside whatever any note so far has rejected."""
    known = rejections(tx, study.id)
    if not (notes or known):
        return
    newly: set[str] = set()
    for note in notes.values():
        graver = [
            uid
            for uid in note.sop_uids
            if uid not in known or _GRAVITY.index(note.reason) > _GRAVITY.index(known[uid].reason)
        ]
        for uid in graver:
            if uid not in known:
                tx.add(known.setdefault(uid, RejectionRow(study_id=study.id, sop_uid=uid)))
            known[uid].reason = note.reason
        if graver:
            detail = f"It names {counted(len(note.sop_uids), 'object')}: {note.reason}."
            tx.note("rejection note", detail, study_id=study.id)
        newly.update(graver)
    judged = {uid for uid, row in known.items() if row.reason is not Rejection.RETENTION_EXPIRED}
    counted_until_now = False
    for row in held_objects(tx, study.id):
        if row.sop_uid in notes:
            row.set_aside = SetAside.NOTE
        elif row.sop_uid in judged:
            counted_until_now |= row.set_aside is None
            row.set_aside = SetAside.REJECTED
    recount(tx, study)
    if counted_until_now:
        _changed(tx, study)
    # A result may rest on images that have expired here, so this goes by the note alone.
    for unsafe in (False, True):
        if uids := {uid for uid in newly & judged if (known[uid].reason in _UNSAFE) == unsafe}:
            standing.inputs_rejected(tx, study, uids, unsafe=unsafe)


def marks_in_pacs(tx: Transaction, study_id: int) -> dict[str, str]:
    """The series of each mark or outline that the PACS had when it was last heard."""
    rows = tx.scalars(select(PacsMarkRow).filter_by(study_id=study_id))
    return {row.sop_uid: row.series_uid for row in rows}


def remember_in_pacs(tx: Transaction, study: StudyRow, marks: Mapping[str, str]) -> None:
    """Record that the PACS has these marks; `marks` gives the series of each."""
    for sop_uid, series_uid in marks.items():
        tx.merge(PacsMarkRow(study_id=study.id, sop_uid=sop_uid, series_uid=series_uid))


def match_pacs(
    tx: Transaction, study: StudyRow, *, listed: Mapping[str, str], absent: Collection[str]
) -> bool:
    """Take the PACS's word on which of its own marks and outlines it has. True if one has gone."""
    remember_in_pacs(tx, study, listed)
    # One that a note names was either rejected already, or expired and not taken back.
    deleted = (marks_in_pacs(tx, study.id).keys() & absent) - rejections(tx, study.id).keys()
    for uid in deleted:
        tx.delete(tx.get_one(PacsMarkRow, (study.id, uid)))
    restored, counted_until_now = [], False
    for row in held_objects(tx, study.id):
        if row.sop_uid in listed and row.set_aside is SetAside.DELETED:
            row.set_aside = None
            restored.append(row.sop_uid)
        elif row.sop_uid in deleted:
            counted_until_now |= row.set_aside is None
            row.set_aside = SetAside.DELETED
    for action, uids in (("deleted in the PACS", deleted), ("back in the PACS", restored)):
        if uids:
            what = counted(len(uids), "mark or outline", "marks or outlines")
            tx.note(action, what, study_id=study.id)
    if restored or counted_until_now:
        _changed(tx, study)
    if deleted:
        standing.inputs_rejected(tx, study, deleted)
    return bool(deleted)


def set_strays_aside(tx: Transaction, study: StudyRow, strays: Mapping[str, str]) -> None:
    """Set aside the objects of other patients.

    `strays` gives the Patient ID of each object of another patient. Any other counts again.
    """
    new, restored = [], False
    for row in held_objects(tx, study.id):
        if row.sop_uid in strays and row.set_aside is None:
            row.set_aside = SetAside.STRAY
            new.append(row.sop_uid)
        elif row.sop_uid not in strays and row.set_aside in STRAYS:
            row.set_aside, restored = None, True
    for patient_id in set(strays.values()):
        _remember(tx, study, patient_id)
    if new or restored:
        _changed(tx, study)
    if new:
        tx.note("set aside", f"{counted(len(new), 'object')} of another patient", study_id=study.id)
        if analysed := standing.rested_on(tx, study).intersection(new):
            standing.inputs_rejected(tx, study, analysed, unsafe=True)


def dismiss_strays(tx: Transaction, actor: str, study_id: int, revision: int | None = None) -> None:
    """Close the task about strays, unless the study has changed since `revision`.

    They stay set aside, so that they are not fetched again.
    """
    strays = select(InstanceRow).filter_by(study_id=study_id, set_aside=SetAside.STRAY)
    if not ((study := tx.lock_study(study_id)) and (rows := tx.scalars(strays).all())):
        raise InputError(f"Study {study_id} has no task about another patient's objects.")
    if revision not in (None, study.revision):
        raise InputError(f"Study {study_id} has changed since you saw it. Look at it again.")
    for row in rows:
        row.set_aside = SetAside.DISMISSED
    tx.note("strays dismissed", counted(len(rows), "object"), study_id=study_id, actor=actor)


def assign_patient(
    tx: Transaction, study: StudyRow, patient: Patient, visit: StudyIdentity | None
) -> None:
    """Say whose study it is. Another Patient ID than before is a correction."""
    former = study.patient_id
    name_patient(study, replace(patient, id=patient.id or former))
    if visit:
        describe(study, visit, anew=True)
    if study.patient_id != former:
        _remember(tx, study, former)
        if own := tx.get(OtherPatientRow, (study.id, study.patient_id)):
            tx.delete(own)
        tx.note("patient corrected", study_id=study.id)
        _changed(tx, study)
        standing.patient_corrected(tx, study)
        if former:
            drop_outcomes(tx, study.id)


def name_patient(study: StudyRow, patient: Patient) -> None:
    """Write a study's patient columns and nothing else, as for its first object."""
    study.patient_id, study.patient_name = storable(patient.id), storable(patient.name)
    study.issuer = storable(patient.issuer) or study.issuer
    study.birth_date, study.sex = patient.birth_date, storable(patient.sex)


def describe(study: StudyRow, visit: StudyIdentity, *, anew: bool) -> None:
    """Write a study's accession number, description and time.

    Without `anew`, only what is empty: a viewer's mark may come first, and leave these out.
    """
    for column, value in (
        ("accession_number", storable(visit.accession_number)),
        ("description", storable(visit.description)),
        ("started", visit.started),
    ):
        if value and (anew or not getattr(study, column)):
            setattr(study, column, value)


def recount(tx: Transaction, study: StudyRow) -> None:
    """Count the objects that are not set aside."""
    counting = select(func.count()).where(InstanceRow.study_id == study.id, COUNTS)
    study.instance_count = tx.scalar(counting) or 0


def storable(text: str) -> str:
    """Cut text to what PostgreSQL takes: no NUL, and short enough for an index."""
    return text[:256].replace("\0", "")


def _remember(tx: Transaction, study: StudyRow, patient_id: str) -> None:
    if storable(patient_id) not in ("", study.patient_id):
        tx.merge(OtherPatientRow(study_id=study.id, patient_id=storable(patient_id)))


def _changed(tx: Transaction, study: StudyRow) -> None:
    recount(tx, study)
    study.revision += 1
    study.last_received_at = tx.now
    if study.pushed:
        study.route_soon(tx.now)
