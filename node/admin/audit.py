"""Who saw and did what. Commands note themselves; this adds the looking, and reads the trail."""

import threading
from collections.abc import Iterable
from dataclasses import dataclass

from sqlalchemy import select

from node.admin.fields import Paging, RowId, Words
from node.admin.listing import item
from node.ledger.database import Ledger, Transaction
from node.ledger.schema.operations import EventRow
from node.ledger.schema.studies import StudyRow

VIEWED, LISTED, DOWNLOADED = "viewed", "saw in a list", "downloaded"
LOOKING = (VIEWED, LISTED, DOWNLOADED)
_SAME_LOOK_S = 900
"""Pages refresh themselves, so a look is noted again only after this long."""


@dataclass(frozen=True)
class TimelineEntry:
    """One line of a study's timeline or of the audit trail."""

    id: int
    at: float
    actor: str | None
    action: str
    detail: str
    study_id: int | None
    job_id: int | None


class AuditFilter(Paging):
    """Which lines of the audit trail are wanted."""

    actor: Words = ""
    study: RowId | None = None


def audit_trail(tx: Transaction, wanted: AuditFilter) -> list[TimelineEntry]:
    """Give one page of the audit trail, newest first."""
    query = select(EventRow).where(EventRow.actor.is_not(None), EventRow.id < wanted.before)
    if wanted.study:
        arrived = select(StudyRow.first_received_at).filter_by(id=wanted.study).scalar_subquery()
        lists = select(EventRow.id).filter_by(action=LISTED).where(EventRow.at >= arrived)
        lists = lists.where((EventRow.detail + ",").contains(f" {wanted.study},"))
        own = select(EventRow.id).filter_by(study_id=wanted.study)
        query = query.where(EventRow.id.in_(own.union_all(lists)))
    if wanted.actor:
        query = query.filter_by(actor=wanted.actor)
    rows = tx.scalars(query.order_by(EventRow.id.desc()).limit(wanted.limit))
    return [item(TimelineEntry, row) for row in rows]


class AuditLogger:
    """Notes a look before the data goes out. It never stores the words of a search."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._lock = ledger, threading.Lock()
        self._noted: set[tuple[object, ...]] = set()
        self._since = 0.0

    def saw(self, actor: str, study_id: int, what: str = "", *, action: str = VIEWED) -> None:
        if unnoted := self._unnoted([(actor, action, what, study_id)]):
            with self._ledger.write() as tx:
                if tx.lock_study(study_id):
                    tx.note(action, what, study_id=study_id, actor=actor)
            self._noted.update(unnoted)

    def saw_listed(self, actor: str, study_ids: Iterable[int]) -> None:
        if unnoted := self._unnoted((actor, LISTED, one) for one in sorted(set(study_ids))):
            ids = ", ".join(str(key[-1]) for key in unnoted)
            self._ledger.note(LISTED, f"studies {ids}", actor=actor)
            self._noted.update(unnoted)

    def _unnoted(self, keys: Iterable[tuple[object, ...]]) -> list[tuple[object, ...]]:
        with self._lock:
            if self._ledger.clock() > self._since + _SAME_LOOK_S:
                self._noted, self._since = set(), self._ledger.clock()
            return [key for key in keys if key not in self._noted]
