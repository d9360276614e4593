"""Erases a patient's files from a study that is not theirs: strays, and what a correction left."""

from sqlalchemy import delete, select

from node.ledger.database import Transaction
from node.ledger.results.standing import LIVE
from node.ledger.schema.copies import CopyRow
from node.ledger.schema.jobs import JobRow, ResultRow
from node.ledger.schema.studies import InstanceRow, OtherPatientRow, StudyRow
from node.ledger.studies.holdings import recount, storable
from node.spool.files import Spool
from pipelines.errors import InputError
from pipelines.imaging.objects import read_object


def files_naming(spool: Spool, study: StudyRow, patient_id: str) -> set[str]:
    """Every file in the study's folder with that Patient ID, whether or not the ledger lists it."""
    found = (read_object(path) for path in spool.study_dir(study.uid).rglob("*.dcm"))
    return {
        spool.relative(one.path)
        for one in found
        if one.visit and storable(one.visit.patient.id) == patient_id
    }


def forget_files(tx: Transaction, study: StudyRow, patient_id: str, paths: set[str]) -> None:
    """Take them out of a locked study's records. The caller deletes them."""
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
            study.size_bytes -= row.size_bytes
            tx.delete(row)
    tx.execute(delete(OtherPatientRow).filter_by(study_id=study.id, patient_id=patient_id))
    recount(tx, study)
