"""Finds files in the spool that the ledger does not name, as after a restore or a crash."""

from dataclasses import replace
from pathlib import Path

from sqlalchemy import select

from node.ledger.database import Ledger, Transaction
from node.ledger.schema.copies import CopyRow
from node.ledger.schema.jobs import JobRow, ResultRow
from node.ledger.schema.studies import InstanceRow, QuarantineRow, StudyRow
from node.ledger.studies.arrivals import open_study, record_arrivals
from node.ledger.studies.receiving import BATCH_OBJECTS, quarantine_all
from node.logs import log, log_failure
from node.spool.files import Spool
from node.spool.inbox import read_back
from node.spool.incoming import IncomingInstance


def account_for_files(ledger: Ledger, *, results_kept_since: float) -> None:
    """Record received files that the ledger lacks, and remove old results that it lacks."""
    spool = Spool(ledger.settings.spool_dir)
    with ledger.read() as tx:
        studies = tx.execute(select(StudyRow.uid, StudyRow.id)).all()
    study_ids = {spool.study_dir(uid): study_id for uid, study_id in studies}
    for folder in spool.study_dirs():
        try:
            with ledger.read() as tx:
                named = _named(tx, spool, study_ids.get(folder))
            results = set(folder.glob("results/*")) - named
            if received := sorted(set(folder.glob("*.dcm")) - named):
                _record(ledger, spool, received, was_analysed=bool(results))
            if old := [path for path in results if path.stat().st_mtime < results_kept_since]:
                _remove_results(ledger, spool, old)
        except OSError as error:  # perhaps erased meanwhile; the other folders must not wait
            log_failure("Accounting for a study's files", error)
    _list_quarantined(ledger, spool)


def _named(tx: Transaction, spool: Spool, study_id: int | None) -> set[Path]:
    queries = (
        select(InstanceRow.path).filter_by(study_id=study_id),
        select(CopyRow.path).filter_by(study_id=study_id),
        select(ResultRow.path).join(JobRow).filter_by(study_id=study_id),
    )
    return {spool.path(path) for query in queries for path in tx.scalars(query) if path}


def _record(ledger: Ledger, spool: Spool, paths: list[Path], *, was_analysed: bool) -> None:
    arrivals = sorted(map(read_back, paths), key=lambda arrival: arrival.envelope.received_at)
    sound = []
    for arrival in arrivals:
        if arrival.problem or spool.study_dir(arrival.study_uid) != arrival.path.parent:
            problem = arrival.problem or "It lay in another study's folder"
            quarantine_all(ledger, [replace(arrival, problem=problem)])
            arrival.path.unlink()
        else:
            # The PACS may have its results already, so only a resend starts another.
            sound.append(_as_fetched(arrival) if was_analysed else arrival)
    for start in range(0, len(sound), BATCH_OBJECTS):
        _record_batch(ledger, spool, sound[start : start + BATCH_OBJECTS])


def _record_batch(ledger: Ledger, spool: Spool, arrivals: list[IncomingInstance]) -> None:
    with ledger.write() as tx:
        study = open_study(tx, arrivals[0].study_uid)
        # A receiver may have been recording them, or an admin erasing them.
        named = _named(tx, spool, study.id)
        found = [arrival for arrival in arrivals if arrival.path not in named]
        held = select(InstanceRow.sop_uid, InstanceRow.received_at).filter_by(study_id=study.id)
        held_since = {row.sop_uid: row.received_at for row in tx.execute(held)}
        new = []
        for arrival in found:
            arrival.path.stat()
            if arrival.envelope.received_at > held_since.get(arrival.sop_uid, -1):
                new.append(arrival)
            else:
                arrival.path.unlink()
        if new:
            record_arrivals(tx, ledger.settings, new)
            tx.note("found", f"{len(new)} object(s) that the ledger lacked.", study_id=study.id)
    if found:
        replaced = len(found) - len(new)
        log.info("Study %d: recorded %d files, removed %d replaced", study.id, len(new), replaced)


def _as_fetched(arrival: IncomingInstance) -> IncomingInstance:
    origin = replace(arrival.envelope.origin, fetched=True)
    return replace(arrival, envelope=replace(arrival.envelope, origin=origin))


def _remove_results(ledger: Ledger, spool: Spool, paths: list[Path]) -> None:
    with ledger.read() as tx:
        # By the file's name, in case its study was recorded after the folders were listed.
        named = select(ResultRow.path).where(ResultRow.sop_uid.in_([path.stem for path in paths]))
        unnamed = set(paths) - set(map(spool.path, tx.scalars(named)))
    for path in unnamed:
        path.unlink()
    log.info("Removed %d result files that the ledger does not name", len(unnamed))


def _list_quarantined(ledger: Ledger, spool: Spool) -> None:
    with ledger.write() as tx:
        named = set(tx.scalars(select(QuarantineRow.path)))
        for path in spool.quarantine_dir.glob("*.dcm"):
            # One with a second link is still in an inbox, on its way into the ledger.
            if spool.relative(path) not in named and path.stat().st_nlink == 1:
                reason = "It was in quarantine, but the ledger had no record of it."
                found = {"reason": reason, "calling_ae": "UNKNOWN", "received_at": tx.now}
                tx.add(QuarantineRow(path=spool.relative(path), **found))
