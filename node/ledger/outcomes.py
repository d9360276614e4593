"""What cases turned out to be, and how each active model has done."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import delete

from node.ledger.database import Transaction
from node.ledger.schema.monitor import OutcomeRow, WatchRow


def store_outcomes(tx: Transaction, actor: str, pipeline: str, outcomes: Mapping[int, str]) -> None:
    """Set the outcomes of studies, by id. An empty label removes one."""
    earlier = delete(OutcomeRow).filter_by(pipeline=pipeline)
    tx.execute(earlier.where(OutcomeRow.study_id.in_(outcomes)))
    entry = {"pipeline": pipeline, "entered_by": actor, "entered_at": tx.now}
    for study_id, label in outcomes.items():
        if label:
            tx.add(OutcomeRow(**entry, study_id=study_id, label=label))
        tx.note("outcome", f"{pipeline}: {label or 'removed'}", study_id=study_id, actor=actor)


def store_report(tx: Transaction, pipeline: str, stamp: str, report: dict[str, Any] | None) -> None:
    """Keep the report on a pipeline's active model. None, for no model, removes it."""
    if report is None:
        tx.execute(delete(WatchRow).filter_by(pipeline=pipeline))
    else:
        tx.merge(WatchRow(pipeline=pipeline, stamp=stamp, report=report))
