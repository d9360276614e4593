"""Erases a patient from this node. What the destinations hold is not touched."""

import re
import struct
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass

from sqlalchemy import select

from node.admin.detail import other_patient_ids
from node.admin.listing import StudyItem, item
from node.analysis.comparing import why_not_same_patient
from node.ledger.database import Ledger, Transaction
from node.ledger.schema.studies import OtherPatientRow, QuarantineRow, StudyRow
from node.ledger.studies.erasure import erase_records, files_naming
from node.ledger.studies.holdings import patient_of
from node.spool.files import Spool

MAX_STUDIES = 500
_HEAD_BYTES = 2**20
_PATIENT_ID_TAG = b"\x10\x00\x20\x00"


@dataclass(frozen=True)
class Namesake:
    """A study with the Patient ID that is to be erased."""

    study: StudyItem
    doubt: str | None
    """Why it may be someone else's."""
    other_patient_ids: Sequence[str] = ()


@dataclass(frozen=True)
class Erasure:
    """How much an erasure removed."""

    studies: int
    quarantined_files: int
    files_elsewhere: int
    """In studies that are not the patient's."""
    journal_cleared: bool


def studies_with_same_id(tx: Transaction, study_id: int) -> list[Namesake]:
    """List a study and, after it, the others with its Patient ID."""
    study = tx.find(StudyRow, study_id)
    others = select(StudyRow).filter_by(patient_id=study.patient_id).where(StudyRow.id != study_id)
    rows = tx.scalars(others.order_by(StudyRow.id.desc()).limit(MAX_STUDIES - 1))
    return [Namesake(item(StudyItem, study), None, other_patient_ids(tx, study_id))] + [
        Namesake(item(StudyItem, row), why_not_same_patient(patient_of(study), patient_of(row)))
        for row in (rows if study.patient_id else ())
    ]


def erase_patient(ledger: Ledger, actor: str, study_ids: Collection[int], typed: str) -> Erasure:
    """Erase a patient's studies, and their files in quarantine and in others' studies.

    `typed` is the Patient ID. A study that only keeps files of that patient loses only those.
    """
    spool = Spool(ledger.settings.spool_dir)
    with ledger.read() as tx:
        hosting = select(StudyRow).join(OtherPatientRow).where(OtherPatientRow.patient_id == typed)
        hosts = {study.id: study for study in tx.scalars(hosting)}
        ordered = sorted(set(study_ids) - hosts.keys())
        studies = [tx.find(StudyRow, study_id) for study_id in ordered]
        quarantined = tx.scalars(select(QuarantineRow)).all()
    named = {study.patient_id for study in studies} | ({typed} if hosts else set())
    telling = _pattern_of(studies, named)
    theirs = [row.id for row in quarantined if telling.search(_head(ledger, row))]
    elsewhere = {study.id: files_naming(spool, study, typed) for study in hosts.values()}
    with ledger.write() as tx:
        erased = erase_records(tx, ledger.settings, actor, typed, ordered, elsewhere, theirs)
    return Erasure(erased, len(theirs), sum(map(len, elsewhere.values())), ledger.clear_journal())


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
