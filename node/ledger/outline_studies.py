"""Studies that hold outlines and no scan, as some editors save an outline under a new Study UID."""

from functools import cache

from sqlalchemy import ColumnElement, exists, or_, select
from sqlalchemy.orm import aliased

from node.ledger.database import Transaction
from node.ledger.schema.studies import StudyRow

_OUTLINES = ("SEG", "RTSTRUCT")
SCANS = ("CT", "MR")


def outline_studies_beside(tx: Transaction, study: StudyRow) -> list[StudyRow]:
    """List the studies of a scan's patient that hold only outlines."""
    if set(study.modalities.split()).isdisjoint(SCANS):
        return []
    others = select(StudyRow).filter_by(patient_id=study.patient_id).where(_holds_only_outlines())
    return [
        other
        for other in tx.scalars(others.where(StudyRow.instance_count > 0))
        if other.issuer == study.issuer or not (other.issuer and study.issuer)
    ]


def scans_beside(tx: Transaction, study: StudyRow) -> list[int]:
    """List the patient's scans, in the order to lock them in, if this study holds only outlines."""
    if not tx.scalar(select(StudyRow.id).filter_by(id=study.id).where(_holds_only_outlines())):
        return []
    scans = select(StudyRow.id).filter_by(patient_id=study.patient_id).where(_holds(SCANS))
    return list(tx.scalars(scans.order_by(StudyRow.id)))


def may_serve_a_scan() -> ColumnElement[bool]:
    """Whether a study holds only outlines, and its patient's images are still here."""
    scan = aliased(StudyRow)
    return _holds_only_outlines() & exists().where(
        scan.patient_id == StudyRow.patient_id,
        scan.patient_id != "",
        scan.instance_count > 0,
        _holds(SCANS, scan),
    )


@cache
def _holds_only_outlines() -> ColumnElement[bool]:
    return _holds(_OUTLINES) & ~_holds(SCANS)


def _holds(modalities: tuple[str, ...], study: type[StudyRow] = StudyRow) -> ColumnElement[bool]:
    listed = " " + study.modalities + " "
    return or_(*(listed.contains(f" {name} ") for name in modalities))
