"""What cases turned out to be, and how each active model has done."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import delete, select

from node.ledger.database import Transaction
from node.ledger.schema.monitor import OutcomeImportRow, OutcomeRow, WatchRow
from pipelines.wording import counted


def store_outcomes(tx: Transaction, actor: str, pipeline: str, outcomes: Mapping[int, str]) -> None:
    """Set the outcomes of studies, by id. An empty label removes one."""
    earlier = delete(OutcomeRow).filter_by(pipeline=pipeline)
    tx.execute(earlier.where(OutcomeRow.study_id.in_(outcomes)))
    entry = {"pipeline": pipeline, "entered_by": actor, "entered_at": tx.now}
    for study_id, label in outcomes.items():
        if label:
            tx.add(OutcomeRow(**entry, study_id=study_id, label=label))
        tx.note("outcome", f"{pipeline}: {label or 'removed'}", study_id=study_id, actor=actor)


def store_import(
    tx: Transaction, actor: str, pipeline: str, outcomes: Mapping[int, str], left_out: list[str]
) -> None:
    """Set the outcomes that a sheet gave, and keep why its other lines were left out."""
    store_outcomes(tx, actor, pipeline, outcomes)
    report = OutcomeImportRow(pipeline=pipeline, imported_by=actor, imported_at=tx.now)
    report.stored, report.left_out = len(outcomes), left_out
    tx.merge(report)
    tx.note("outcomes imported", f"{pipeline}: {counted(len(outcomes), 'case')}", actor=actor)


def drop_outcomes(tx: Transaction, study_id: int) -> None:
    """Remove the outcomes of a study that has turned out to be another patient's."""
    for row in tx.scalars(select(OutcomeRow).filter_by(study_id=study_id)).all():
        tx.delete(row)
        detail = f"{row.pipeline}: removed, as it was entered for the former patient"
        tx.note("outcome", detail, study_id=study_id)


def store_report(tx: Transaction, pipeline: str, stamp: str, report: dict[str, Any] | None) -> None:
    """Keep the report on a pipeline's active model. None, for no model, removes it."""
    if report is None:
        tx.execute(delete(WatchRow).filter_by(pipeline=pipeline))
    else:
        tx.merge(WatchRow(pipeline=pipeline, stamp=stamp, report=report))
