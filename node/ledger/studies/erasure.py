"""Removes studies and quarantined files for good."""

from sqlalchemy import delete, update

from node.config import Settings
from node.ledger.database import Transaction
from node.ledger.schema.operations import EventRow
from node.ledger.schema.studies import StudyRow
from node.spool.files import Spool


def erase_study(tx: Transaction, settings: Settings, study: StudyRow) -> None:
    """Remove a locked study's files and records. The audit trail keeps who did what, no more."""
    of_study = EventRow.study_id == study.id
    tx.execute(delete(EventRow).where(of_study, EventRow.actor.is_(None)))
    tx.execute(update(EventRow).where(of_study).values(detail=""))
    tx.delete(study)
    tx.flush()
    Spool(settings.spool_dir).erase_study(study.uid)
