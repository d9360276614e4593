"""Who saw and did what. Commands note themselves; this adds the looking, and reads the trail."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from sqlalchemy import func, select

from node.admin.fields import Paging, RowId, Words
from node.admin.listing import item
from node.errors import NeverWorksError, TryAgainError
from node.ledger.database import Ledger, Transaction
from node.ledger.schema.operations import EventRow
from node.ledger.schema.studies import StudyRow
from node.ledger.studies.erasure import ERASED
from pipelines.errors import InputError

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
    erased_study_id: int | None
    """What `study_id` was, if that study is gone."""


class AuditFilter(Paging):
    """Which lines of the audit trail are wanted."""

    actor: Words = ""
    study: RowId | None = None


def audit_trail(tx: Transaction, wanted: AuditFilter) -> list[TimelineEntry]:
    """Give one page of the audit trail, newest first."""
    query = select(EventRow).where(EventRow.actor.is_not(None), EventRow.id < wanted.before)
    if wanted.study:
        arrived = select(StudyRow.first_received_at).filter_by(id=wanted.study).scalar_subquery()
        lists = select(EventRow.id).where(
            EventRow.action.in_((LISTED, ERASED)),
            EventRow.at >= func.coalesce(arrived, 0),
            func.replace(EventRow.detail + ",", ";", ",").contains(f" {wanted.study},"),
        )
        own = select(EventRow.id).filter_by(study_id=wanted.study)
        erased = select(EventRow.id).filter_by(erased_study_id=wanted.study)
        query = query.where(EventRow.id.in_(own.union_all(erased, lists)))
    if wanted.actor:
        # Users' and tokens' names are stored in lower case, but not a shell's.
        names = select(EventRow.actor).distinct().where(EventRow.actor.is_not(None))
        same = [name for name in tx.scalars(names) if name and name.lower() == wanted.actor.lower()]
        query = query.where(EventRow.actor.in_(same))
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

    def saw_quarantine(self, actor: str) -> None:
        if unnoted := self._unnoted([(actor, VIEWED, "quarantine")]):
            self._ledger.note(VIEWED, "the quarantined files' patients", actor=actor)
            self._noted.update(unnoted)

    @contextmanager
    def trying(
        self, actor: str, action: str, what: str, study_id: int | None = None
    ) -> Iterator[None]:
        """Note a call to another system, and why it came to nothing if it did."""
        try:
            yield
        except (InputError, NeverWorksError, TryAgainError) as error:
            what += f": {error}"
            raise
        finally:
            with self._ledger.write() as tx:
                here = study_id if study_id and tx.lock_study(study_id) else None
                tx.note(action, what, study_id=here, actor=actor)

    def _unnoted(self, keys: Iterable[tuple[object, ...]]) -> list[tuple[object, ...]]:
        with self._lock:
            if self._ledger.clock() > self._since + _SAME_LOOK_S:
                self._noted, self._since = set(), self._ledger.clock()
            return [key for key in keys if key not in self._noted]
