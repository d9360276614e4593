"""Fits a result to its destination: the SR class, and what stands in for a refused object."""

from pydicom import dcmread
from pydicom.uid import UID
from sqlalchemy import select

from node.config import Settings
from node.config.deliver import Destination
from node.ledger.database import Transaction
from node.ledger.results.files import store_results
from node.ledger.schema.deliveries import DeliveryRow, DeliveryState
from node.ledger.schema.jobs import JobRow, ResultRow
from node.ledger.schema.studies import StudyRow
from node.results.context import ResultObject
from node.results.kinds import ResultKind
from node.results.objects.sr_class import SR_CLASSES, as_sr_class

_SR_CLASS_NAMED = dict(
    zip(("comprehensive-3d", "comprehensive", "enhanced"), SR_CLASSES, strict=True)
)
_STAND_INS = {
    ResultKind.SEG: (ResultKind.PRESENTATION_STATE, ResultKind.KEY_IMAGE),
    ResultKind.SR: (ResultKind.KEY_IMAGE,),
    ResultKind.PRESENTATION_STATE: (ResultKind.KEY_IMAGE,),
    ResultKind.PARAMETRIC_MAP: (ResultKind.KEY_IMAGE,),
    ResultKind.KEY_OBJECTS: (ResultKind.KEY_IMAGE,),
}


def first_sr_class(to: Destination, result: ResultRow) -> str | None:
    """The class that the profile wants a report in, if that is not the one it has."""
    wanted = _SR_CLASS_NAMED[to.sr_class]
    return wanted if result.sop_class_uid in SR_CLASSES[: SR_CLASSES.index(wanted)] else None


def send_as(tx: Transaction, settings: Settings, row: DeliveryRow, sop_class_uid: str) -> None:
    """Point a delivery at its report in another class, which is written once and then kept."""
    job_id = tx.get_one(ResultRow, row.result_id).job_id
    reports = select(ResultRow).filter_by(job_id=job_id, kind=ResultKind.SR)
    by_class = {report.sop_class_uid: report for report in tx.scalars(reports)}
    if sop_class_uid not in by_class:
        original = dcmread(settings.spool_dir / by_class[SR_CLASSES[0]].path)
        converted = ResultObject(ResultKind.SR, as_sr_class(original, sop_class_uid))
        study = tx.get_one(StudyRow, tx.get_one(JobRow, job_id).study_id)
        (by_class[sop_class_uid],) = store_results(settings, job_id, study.uid, [converted])
        tx.add(by_class[sop_class_uid])
        tx.flush()
    row.result_id, row.due_at = by_class[sop_class_uid].id, tx.now


def fall_back(tx: Transaction, settings: Settings, row: DeliveryRow) -> bool:
    """After a class was refused, send what can take its place. False if nothing can."""
    result = tx.get_one(ResultRow, row.result_id)
    refusal = f"{row.destination} does not accept {UID(result.sop_class_uid).name}"
    if result.sop_class_uid in SR_CLASSES[:-1]:
        following = SR_CLASSES[SR_CLASSES.index(result.sop_class_uid) + 1]
        send_as(tx, settings, row, following)
        row.reason = f"{refusal}; {following.name} goes instead."
    elif stand_ins := _queue_stand_ins(tx, row, result):
        row.state = DeliveryState.CANCELLED
        row.reason = f"{refusal}; it gets {' and '.join(stand_ins)} instead."
    else:
        return False
    study_id = tx.get_one(JobRow, result.job_id).study_id
    tx.note("fell back", row.reason, study_id=study_id, job_id=result.job_id)
    return True


def _queue_stand_ins(tx: Transaction, row: DeliveryRow, refused: ResultRow) -> list[str]:
    kinds = _STAND_INS.get(refused.kind, ())
    candidates = select(ResultRow).filter_by(job_id=refused.job_id).where(ResultRow.kind.in_(kinds))
    coming = []
    for result in tx.scalars(candidates.order_by(ResultRow.id)).all():
        same = {"result_id": result.id, "destination": row.destination}
        states = set(tx.scalars(select(DeliveryRow.state).filter_by(**same)))
        if not states:
            tx.add(DeliveryRow(**same, due_at=tx.now, created_at=tx.now))
        if not states or states & {DeliveryState.PENDING, DeliveryState.DELIVERED}:
            coming.append(str(result.kind))
    return list(dict.fromkeys(coming))
