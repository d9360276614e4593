"""Erases a patient from this node. What the destinations hold is not touched."""

import re
import struct
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import select

from node.admin.detail import other_patient_ids
from node.admin.intake import identify
from node.admin.listing import StudyItem, item
from node.analysis.comparing import patient_conflict, why_not_same_patient
from node.ledger.database import Ledger, Transaction
from node.ledger.schema.studies import OtherPatientRow, QuarantineRow, StudyRow
from node.ledger.studies.erasure import erase_records, files_naming
from node.ledger.studies.holdings import patient_of
from node.spool.files import Spool
from pipelines.errors import InputError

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
    spared_files: int
    """They have the Patient ID, but may be someone else's or belong to a study that stays."""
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


def erase_patient(
    ledger: Ledger,
    actor: str,
    study_ids: Collection[int],
    typed: str,
    *,
    keep_studies: bool = False,
) -> Erasure:
    """Erase a patient's studies, and their files in quarantine and in others' studies.

    `typed` is the Patient ID. A study that only keeps files of that patient loses only those,
    and with `keep_studies` any other is refused.
    """
    spool = Spool(ledger.settings.spool_dir)
    with ledger.read() as tx:
        hosting = select(StudyRow).join(OtherPatientRow).where(OtherPatientRow.patient_id == typed)
        hosts = {study.id: study for study in tx.scalars(hosting)}
        ordered = sorted(set(study_ids) - hosts.keys())
        studies = [tx.find(StudyRow, study_id) for study_id in ordered]
        quarantined = tx.scalars(select(QuarantineRow)).all()
        staying = select(StudyRow).filter_by(patient_id=typed).where(StudyRow.id.not_in(ordered))
        namesakes = tx.scalars(staying).all()
    if keep_studies and studies:
        raise InputError(f"Study {studies[0].id} no longer keeps such files. Reload the page.")
    named = {study.patient_id for study in studies} | ({typed} if hosts else set())
    telling = _pattern_of(studies, named)
    suspects = [row for row in quarantined if telling.search(_head(ledger, row))]
    theirs = [row.id for row in suspects if _is_theirs(spool.path(row.path), studies, namesakes)]
    elsewhere, spared = {}, len(suspects) - len(theirs)
    for host in hosts.values():
        paths = files_naming(spool, host, typed)
        if host.id in study_ids or all(
            _is_theirs(spool.path(p), studies, namesakes) for p in paths
        ):
            elsewhere[host.id] = paths
        else:
            spared += len(paths)
    with ledger.write() as tx:
        erased = erase_records(tx, ledger.settings, actor, typed, ordered, elsewhere, theirs)
    files_elsewhere = sum(map(len, elsewhere.values()))
    return Erasure(erased, len(theirs), files_elsewhere, spared, ledger.clear_journal())


def _is_theirs(path: Path, chosen: Collection[StudyRow], namesakes: Collection[StudyRow]) -> bool:
    """Whether a file with the Patient ID goes with the chosen studies, and with no other."""
    file = identify(path)
    if file.study_uid in {study.uid for study in chosen}:
        return True

    def fits(study: StudyRow) -> bool:
        conflict = patient_conflict(patient_of(study), file.visit.patient)
        return study.uid == file.study_uid or not conflict

    return (not chosen or any(map(fits, chosen))) and not any(map(fits, namesakes))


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
