"""Keeps track of the marks that were drawn in the monitor."""

from sqlalchemy import select

from node.ledger.database import Ledger, Transaction
from node.ledger.results.standing import inputs_rejected
from node.ledger.schema.monitor import MarkRow
from node.ledger.schema.studies import InstanceRow
from pipelines.errors import InputError
from pipelines.wording import counted


def add_mark(tx: Transaction, actor: str, study_id: int, sop_uid: str, where: str) -> None:
    """Record that an object of the study is a mark that was drawn here."""
    tx.add(MarkRow(study_id=study_id, sop_uid=sop_uid))
    tx.note("marked", where, study_id=study_id, actor=actor)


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
        study.instance_count -= len(files)
        study.size_bytes -= sum(file.size_bytes for file in files)
        if files:
            study.revision, study.last_received_at = study.revision + 1, tx.now
            study.route_soon(tx.now)
        tx.note("marks removed", counted(len(marks), "mark"), study_id=study_id, actor=actor)
    for file in files:
        (ledger.settings.spool_dir / file.path).unlink(missing_ok=True)
