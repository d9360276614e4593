"""Keeps track of the marks that were drawn in the monitor."""

from sqlalchemy import select

from node.ledger.database import Ledger, Transaction
from node.ledger.results.standing import inputs_rejected
from node.ledger.schema.monitor import MarkRow
from node.ledger.schema.studies import InstanceRow, SetAside, StudyRow
from pipelines.errors import InputError
from pipelines.wording import counted

DORMANT = InstanceRow.set_aside == SetAside.DORMANT


def add_mark(tx: Transaction, actor: str, study_id: int, sop_uid: str, where: str) -> None:
    """Record that an object of the study is a mark that was drawn here."""
    tx.add(MarkRow(study_id=study_id, sop_uid=sop_uid))
    tx.note("marked", where, study_id=study_id, actor=actor)


def make_dormant(tx: Transaction, study: StudyRow) -> None:
    """Keep the marks that were drawn here when a locked study expires, since no PACS has them."""
    drawn = select(MarkRow.sop_uid).filter_by(study_id=study.id)
    counting = select(InstanceRow).filter_by(study_id=study.id, set_aside=None)
    for row in tx.scalars(counting.where(InstanceRow.sop_uid.in_(drawn))).all():
        row.set_aside = SetAside.DORMANT
        study.instance_count -= 1
        study.size_bytes -= row.size_bytes


def wake_marks(tx: Transaction, study: StudyRow) -> None:
    """Let a locked study's dormant marks count again, as its images are returning."""
    for row in tx.scalars(select(InstanceRow).filter_by(study_id=study.id).where(DORMANT)).all():
        row.set_aside = None
        study.instance_count += 1
        study.size_bytes += row.size_bytes


def remove_marks(ledger: Ledger, actor: str, study_id: int, sop_uid: str | None = None) -> None:
    """Take out one mark that was drawn here, or with None all, and route the study again."""
    with ledger.write() as tx:
        study = tx.lock_study(study_id)
        marks = tx.scalars(select(MarkRow).filter_by(study_id=study_id)).all()
        if sop_uid and not (marks := [mark for mark in marks if mark.sop_uid == sop_uid]):
            raise InputError("That mark is gone already, or was not drawn here.")
        if study is None or not marks:
            raise InputError("This study has no mark that was drawn here.")
        drawn = InstanceRow.sop_uid.in_([mark.sop_uid for mark in marks])
        files = tx.scalars(select(InstanceRow).filter_by(study_id=study_id).where(drawn)).all()
        inputs_rejected(tx, study, [mark.sop_uid for mark in marks])
        for row in (*marks, *files):
            tx.delete(row)
        awake = [file for file in files if file.set_aside is not SetAside.DORMANT]
        study.instance_count -= sum(file.set_aside is None for file in files)
        study.size_bytes -= sum(file.size_bytes for file in awake)
        if files:
            study.revision, study.last_received_at = study.revision + 1, tx.now
            study.route_soon(tx.now)
        tx.note("marks removed", counted(len(marks), "mark"), study_id=study_id, actor=actor)
    for file in files:
        (ledger.settings.spool_dir / file.path).unlink(missing_ok=True)
