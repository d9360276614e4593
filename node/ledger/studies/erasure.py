"""Removes studies and quarantined files for good."""

from collections.abc import Collection, Mapping, Sequence

from sqlalchemy import delete, select, update

from node.config import Settings
from node.ledger.database import Transaction
from node.ledger.results.standing import LIVE
from node.ledger.schema.copies import CopyRow
from node.ledger.schema.jobs import FindingsRow, Flaw, JobRow, ResultRow
from node.ledger.schema.monitor import OPEN_WITHDRAWAL, WithdrawalRow
from node.ledger.schema.operations import EventRow
from node.ledger.schema.studies import (
    InstanceRow,
    OtherPatientRow,
    QuarantineRow,
    SetAside,
    StudyRow,
)
from node.ledger.studies.holdings import recount, storable
from node.messages.content import ResultContent
from node.results.kinds import MESSAGE_KINDS
from node.spool.files import Spool
from pipelines.errors import InputError
from pipelines.imaging.objects import read_object
from pipelines.wording import counted

ERASED = "patient erased"
NO_ID = "erase"
"""What is typed to confirm where there is no Patient ID."""


def erase_study(tx: Transaction, settings: Settings, study: StudyRow) -> None:
    """Remove a locked study's files and records. The audit trail keeps who did what, no more."""
    of_study = EventRow.study_id == study.id
    tx.execute(delete(EventRow).where(of_study, EventRow.actor.is_(None)))
    tx.execute(update(EventRow).where(of_study).values(detail="", erased_study_id=study.id))
    tx.delete(study)
    tx.flush()
    Spool(settings.spool_dir).erase_study(study.uid)


def erase_records(
    tx: Transaction,
    settings: Settings,
    actor: str,
    typed: str,
    study_ids: Sequence[int],
    hosts: Mapping[int, set[str]],
    quarantined_ids: Collection[int],
) -> int:
    """Erase the studies and files of the patient whose id was typed, and count the studies.

    `hosts` gives their files in others' studies: strays, and what a correction left.
    """
    spool = Spool(settings.spool_dir)
    locked = [study for one in sorted({*study_ids, *hosts}) if (study := tx.lock_study(one))]
    studies = [study for study in locked if study.id not in hosts]
    if any((study.patient_id.strip() or NO_ID) != typed for study in studies):
        raise InputError("What you typed is not the Patient ID of every chosen study.")
    former = JobRow.study_id.in_(hosts) & (JobRow.flaw == Flaw.WRONG_PATIENT)
    unfinished = select(WithdrawalRow.job_id).join(JobRow).where(OPEN_WITHDRAWAL)
    if job_id := tx.scalar(unfinished.where(JobRow.study_id.in_(study_ids) | former).limit(1)):
        raise InputError(
            f"The withdrawn result of job {job_id} may still be in a PACS. Confirm its "
            "removal first, as erasing would lose that task."
        )
    paths = {path for own in hosts.values() for path in own}
    for study in locked:
        if study.id in hosts and study.patient_id == typed:
            raise InputError(f"Study {study.id} was corrected just then. Try again.")
        if study.id in hosts:
            own = hosts[study.id] | _forget_messages(tx, study, typed)
            _forget_files(tx, study, typed, own)
            paths |= own
    for path in paths:
        spool.path(path).unlink(missing_ok=True)
    for study in studies:
        erase_study(tx, settings, study)
    for row in tx.scalars(select(QuarantineRow).where(QuarantineRow.id.in_(quarantined_ids))).all():
        spool.path(row.path).unlink(missing_ok=True)
        tx.delete(row)
    erased = [f"studies {', '.join(map(str, study_ids)) or 'none'}"]
    erased.append(counted(len(quarantined_ids), "quarantined file"))
    if hosts:
        erased.append(f"{counted(len(paths), 'file')} in {', '.join(map(str, sorted(hosts)))}")
    tx.note(ERASED, "; ".join(erased), actor=actor)
    return len(studies)


def delete_quarantined(tx: Transaction, actor: str, spool: Spool, file_ids: set[int]) -> None:
    """Delete quarantined files, or none if one of them is unknown."""
    for row in [tx.find(QuarantineRow, file_id) for file_id in file_ids]:
        spool.path(row.path).unlink(missing_ok=True)
        tx.delete(row)
        tx.note("quarantined file deleted", f"file {row.id}", actor=actor)


def files_naming(spool: Spool, study: StudyRow, patient_id: str) -> set[str]:
    """Every file in the study's folder with that Patient ID, whether or not the ledger lists it."""
    found = (read_object(path) for path in spool.study_dir(study.uid).rglob("*.dcm"))
    return {
        spool.relative(one.path)
        for one in found
        if one.visit and storable(one.visit.patient.id) == patient_id
    }


def _forget_messages(tx: Transaction, study: StudyRow, patient_id: str) -> set[str]:
    """Drop what messages would say of a former patient, and give the paths of those written."""
    of_study = select(FindingsRow).join(JobRow).where(JobRow.study_id == study.id)
    job_ids = []
    for row in tx.scalars(of_study).all():
        content = ResultContent.from_json(row.message_content) if row.message_content else None
        if content and storable(content.filing.patient_id) == patient_id:
            row.message_content = None
            job_ids.append(row.job_id)
    messages = select(ResultRow.path).where(ResultRow.kind.in_(MESSAGE_KINDS))
    return set(tx.scalars(messages.where(ResultRow.job_id.in_(job_ids))))


def _forget_files(tx: Transaction, study: StudyRow, patient_id: str, paths: set[str]) -> None:
    """Take files out of a locked study's records. The caller deletes them."""
    results = select(ResultRow, JobRow).join(JobRow).where(JobRow.study_id == study.id)
    for result, job in tx.execute(results).all():
        if result.path in paths:
            if job.release in LIVE:
                raise InputError(f"The result of job {job.id} is yet to be withdrawn.")
            tx.delete(result)
    rows: list[InstanceRow | CopyRow] = [
        *tx.scalars(select(InstanceRow).filter_by(study_id=study.id)),
        *tx.scalars(select(CopyRow).filter_by(study_id=study.id)),
    ]
    for row in rows:
        if row.path in paths:
            if not (isinstance(row, InstanceRow) and row.set_aside is SetAside.DORMANT):
                study.size_bytes -= row.size_bytes
            tx.delete(row)
    tx.execute(delete(OtherPatientRow).filter_by(study_id=study.id, patient_id=patient_id))
    recount(tx, study)
