"""The receiver's transactions: indexing objects, and holding a study while more may come."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager

from sqlalchemy import delete, select, update

from node.ledger.database import Ledger
from node.ledger.schema.operations import EventRow
from node.ledger.schema.studies import QuarantineRow, StudyRow
from node.ledger.studies import arrivals
from node.net.query_retrieve import LeftOut
from node.spool.files import Spool
from node.spool.incoming import IncomingInstance
from pipelines.wording import counted

BATCH_OBJECTS = 500
"""In one transaction."""


def index(
    ledger: Ledger, instances: Sequence[IncomingInstance], hold_s: float
) -> arrivals.Recorded:
    """Record objects of one study, and keep it from settling for `hold_s`."""
    with ledger.write() as tx:
        return arrivals.record_arrivals(tx, ledger.settings, instances, hold_s=hold_s)


def quarantine_all(ledger: Ledger, instances: Iterable[IncomingInstance]) -> None:
    """Record damaged objects in the quarantine."""
    with ledger.write() as tx:
        for instance in instances:
            arrivals.quarantine(tx, Spool(ledger.settings.spool_dir), instance)


def renew_holds(
    ledger: Ledger, study_uids: Collection[str], hold_s: float, notes: Iterable[tuple[str, str]]
) -> None:
    """Keep studies from settling, and put each action and detail on the timeline."""
    with ledger.write() as tx:
        until = tx.now + hold_s
        for uid in sorted(study_uids):
            waiting = update(StudyRow).where(StudyRow.uid == uid, StudyRow.route_at < until)
            tx.execute(waiting.values(route_at=until))
        for action, detail in notes:
            tx.note(action, detail)


def end_hold(ledger: Ledger, study_uid: str, unheld_at: float, pushed: bool) -> None:
    """Start a study's quiet period, now that its senders have left."""
    settle_s = ledger.settings.routing.settle_s
    with ledger.write() as tx:
        unheld_at = min(unheld_at, tx.now + settle_s)  # clocks step back
        waiting = update(StudyRow).filter_by(uid=study_uid).where(StudyRow.route_at.is_not(None))
        tx.execute(waiting.values(route_at=max(tx.now + settle_s * pushed, unheld_at)))


def note_left_out(ledger: Ledger, study_uid: str, left_out: LeftOut) -> None:
    """Put on the study's timeline, once, what a fetch passed over."""
    for name, count in left_out.items():
        detail = f"{counted(count, 'object')} that C-GET cannot fetch, of the class {name}."
        with ledger.write() as tx:
            study_id = tx.scalar(select(StudyRow.id).filter_by(uid=study_uid))
            noted = select(EventRow.id).filter_by(study_id=study_id, detail=detail)
            if study_id and not tx.scalar(noted.limit(1)):
                tx.note("left out", detail, study_id=study_id)


@contextmanager
def expecting(ledger: Ledger, study_uid: str, longest_s: float) -> Iterator[None]:
    """Within the block, what comes of this study counts as the answer to our own C-MOVE."""
    with ledger.write() as tx:
        study = arrivals.open_study(tx, study_uid)
        study.fetching_until = until = max(study.fetching_until + 1e-3, tx.now + longest_s)
    try:
        yield
    finally:
        with ledger.write() as tx:
            # A later time is another fetch's, which is still under way.
            if (row := tx.lock_study(study.id)) and row.fetching_until == until:
                row.fetching_until = tx.now
                if not row.revision:
                    tx.delete(row)


def empty_scratch_ledger(ledger: Ledger) -> None:
    """Forget every study and quarantined file, in a ledger that only collects studies."""
    with ledger.write() as tx:
        tx.execute(delete(StudyRow))
        tx.execute(delete(QuarantineRow))
