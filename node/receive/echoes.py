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


def without_echoes(ledger: Ledger, instances: Sequence[IncomingInstance]) -> list[IncomingInstance]:
    """Leave out those of one study's objects that are our own results, sent back.

    Of one study. A reader's edit keeps our name too, so what is drawn decides.
    """
    if not any(instance.bears_our_name for instance in instances):
        return list(instances)
    with ledger.read() as tx:
        results = select(ResultRow.sop_class_uid, ResultRow.path).join(JobRow).join(StudyRow)
        sent = tx.execute(results.where(StudyRow.uid == instances[0].study_uid)).all()

    def is_echo(instance: IncomingInstance) -> bool:
        if instance.modality not in _EDITABLE:
            return True
        alike = (path for sop_class, path in sent if sop_class == instance.envelope.sop_class_uid)
        ours = {_drawn(ledger.settings.spool_dir / path) for path in alike} - {None}
        return bool(ours) and _drawn(instance.path) in ours

    return [
        instance for instance in instances if not (instance.bears_our_name and is_echo(instance))
    ]


@lru_cache(maxsize=64)
def _drawn(path: Path) -> str | None:
    try:
        return drawing_digest(dcmread(path))
    except Exception:  # noqa: BLE001 - it is kept, and the router says what is wrong with it
        return None
