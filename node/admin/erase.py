"""Erases a patient from this node. What the destinations hold is not touched."""

import re
import struct
from collections.abc import Collection, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass

from sqlalchemy import select

from node.admin.detail import NotFoundError, find_study, other_patient_ids
from node.admin.listing import StudyItem, item
from node.admin.status import OPEN_WITHDRAWAL
from node.analysis.comparing import why_not_same_patient
from node.ledger.database import Ledger, Transaction
from node.ledger.schema.jobs import Flaw, JobRow
from node.ledger.schema.monitor import WithdrawalRow
from node.ledger.schema.studies import OtherPatientRow, QuarantineRow, StudyRow
from node.ledger.studies.erasure import erase_study
from node.ledger.studies.holdings import patient_of
from node.ledger.studies.other_patients import files_naming, forget_files
from node.spool.files import Spool
from pipelines.errors import InputError
from pipelines.wording import counted

MAX_STUDIES = 500
NO_ID = "erase"
"""What is typed to confirm where there is no Patient ID."""
_HEAD_BYTES = 2**20
_PATIENT_ID_TAG = b"\x10\x00\x20\x00"


@dataclass(frozen=True)
class Namesake:
    study: StudyItem
    doubt: str | None
    """Why it may be someone else's."""
    other_patient_ids: Sequence[str] = ()


@dataclass(frozen=True)
class Erasure:
    studies: int
    quarantined_files: int
    files_elsewhere: int
    """In studies that are not the patient's."""
    journal_cleared: bool


def studies_with_same_id(tx: Transaction, study_id: int) -> list[Namesake]:
    study = find_study(tx, study_id)
    others = select(StudyRow).filter_by(patient_id=study.patient_id).where(StudyRow.id != study_id)
    rows = tx.scalars(others.order_by(StudyRow.id.desc()).limit(MAX_STUDIES - 1))
    return [Namesake(item(StudyItem, study), None, other_patient_ids(tx, study_id))] + [
        Namesake(item(StudyItem, row), why_not_same_patient(patient_of(study), patient_of(row)))
        for row in (rows if study.patient_id else ())
    ]


def erase_patient(ledger: Ledger, actor: str, study_ids: Collection[int], typed: str) -> Erasure:
    """`typed` is the Patient ID. A study that only keeps files of that patient loses only those."""
    spool = Spool(ledger.settings.spool_dir)
    with ledger.read() as tx:
        hosting = select(StudyRow).join(OtherPatientRow).where(OtherPatientRow.patient_id == typed)
        hosts = {study.id: study for study in tx.scalars(hosting)}
        ordered = sorted(set(study_ids) - hosts.keys())
        studies = [find_study(tx, study_id) for study_id in ordered]
        quarantined = tx.scalars(select(QuarantineRow)).all()
    named = {study.patient_id for study in studies} | ({typed} if hosts else set())
    telling = _pattern_of(studies, named)
    theirs = [row.id for row in quarantined if telling.search(_head(ledger, row))]
    elsewhere = {study.id: files_naming(spool, study, typed) for study in hosts.values()}
    with ledger.write() as tx:
        locked = [study for one in sorted({*ordered, *hosts}) if (study := tx.lock_study(one))]
        studies = [study for study in locked if study.id not in hosts]
        if any((study.patient_id.strip() or NO_ID) != typed for study in studies):
            raise InputError("What you typed is not the Patient ID of every chosen study.")
        former = JobRow.study_id.in_(hosts) & (JobRow.flaw == Flaw.WRONG_PATIENT)
        unfinished = select(WithdrawalRow.job_id).join(JobRow).where(OPEN_WITHDRAWAL)
        if job_id := tx.scalar(unfinished.where(JobRow.study_id.in_(ordered) | former).limit(1)):
            raise InputError(
                f"The withdrawn result of job {job_id} may still be in a PACS. Confirm its "
                "removal first, as erasing would lose that task."
            )
        for study in locked:
            if study.id in hosts and study.patient_id == typed:
                raise InputError(f"Study {study.id} was corrected just then. Try again.")
            if study.id in hosts:
                forget_files(tx, study, typed, elsewhere[study.id])
        paths = {path for own in elsewhere.values() for path in own}
        for path in paths:
            spool.path(path).unlink(missing_ok=True)
        for study in studies:
            erase_study(tx, ledger.settings, study)
        for row in tx.scalars(select(QuarantineRow).where(QuarantineRow.id.in_(theirs))).all():
            _delete(tx, ledger, row)
        erased = [f"studies {', '.join(map(str, ordered)) or 'none'}"]
        erased.append(counted(len(theirs), "quarantined file"))
        if hosts:
            erased.append(f"{counted(len(paths), 'file')} in {', '.join(map(str, sorted(hosts)))}")
        tx.note("patient erased", "; ".join(erased), actor=actor)
    return Erasure(len(studies), len(theirs), len(paths), _clear_journal(ledger))


def find_quarantined(tx: Transaction, file_id: int) -> QuarantineRow:
    if (row := tx.get(QuarantineRow, file_id)) is None:
        raise NotFoundError(f"There is no quarantined file {file_id}.")
    return row


def delete_quarantined(ledger: Ledger, actor: str, file_ids: Collection[int]) -> None:
    with ledger.write() as tx:
        for row in [find_quarantined(tx, file_id) for file_id in set(file_ids)]:
            _delete(tx, ledger, row)
            tx.note("quarantined file deleted", f"file {row.id}", actor=actor)


def _delete(tx: Transaction, ledger: Ledger, row: QuarantineRow) -> None:
    (ledger.settings.spool_dir / row.path).unlink(missing_ok=True)
    tx.delete(row)


def _pattern_of(studies: Collection[StudyRow], patient_ids: Collection[str]) -> re.Pattern[bytes]:
    """A damaged file cannot be parsed, so it is searched for the Patient ID or a study's UID."""
    forms = [re.escape(study.uid.encode()) + rb"(?![0-9.])" for study in studies]
    for value in {patient_id.encode() for patient_id in patient_ids} - {b""}:
        length = len(value) + len(value) % 2
        for header in (b"LO" + struct.pack("<H", length), struct.pack("<I", length)):
            padding = rb"[ \x00]" * (length - len(value))
            forms.append(re.escape(_PATIENT_ID_TAG + header + value) + padding)
    return re.compile(b"|".join(forms))


def _head(ledger: Ledger, row: QuarantineRow) -> bytes:
    with suppress(FileNotFoundError), (ledger.settings.spool_dir / row.path).open("rb") as file:
        return file.read(_HEAD_BYTES)
    return b""


def _clear_journal(ledger: Ledger) -> bool:
    """SQLite overwrites deleted rows, but its write-ahead log keeps their earlier pages."""
    if ledger.engine.dialect.name != "sqlite":
        return True
    with closing(ledger.engine.raw_connection()) as connection:
        cursor = connection.cursor()
        cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        return not cursor.fetchall()[0][0]
