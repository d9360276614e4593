"""Knows our own results when a gateway returns them under new UIDs."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from pydicom import dcmread
from sqlalchemy import select

from node.ledger.database import Ledger
from node.ledger.schema.jobs import JobRow, ResultRow
from node.ledger.schema.studies import StudyRow
from node.spool.incoming import IncomingInstance
from pipelines.imaging.fingerprints import drawing_digest

_EDITABLE = frozenset({"SEG", "SR", "PR", "KO", "RTSTRUCT"})


def without_echoes(ledger: Ledger, arrivals: Sequence[IncomingInstance]) -> list[IncomingInstance]:
    """Of one study. A reader's edit keeps our name too, so what is drawn decides."""
    if not any(arrival.bears_our_name for arrival in arrivals):
        return list(arrivals)
    with ledger.read() as tx:
        results = select(ResultRow.sop_class_uid, ResultRow.path).join(JobRow).join(StudyRow)
        sent = tx.execute(results.where(StudyRow.uid == arrivals[0].study_uid)).all()

    def is_echo(arrival: IncomingInstance) -> bool:
        if arrival.modality not in _EDITABLE:
            return True
        alike = (path for sop_class, path in sent if sop_class == arrival.envelope.sop_class_uid)
        ours = {_drawn(ledger.settings.spool_dir / path) for path in alike} - {None}
        return bool(ours) and _drawn(arrival.path) in ours

    return [arrival for arrival in arrivals if not (arrival.bears_our_name and is_echo(arrival))]


@lru_cache(maxsize=64)
def _drawn(path: Path) -> str | None:
    try:
        return drawing_digest(dcmread(path))
    except Exception:  # noqa: BLE001 - it is kept, and the router says what is wrong with it
        return None
