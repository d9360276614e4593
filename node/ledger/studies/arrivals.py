"""Moves received objects from an inbox into their study, and keeps the study's quiet period."""

import contextlib
import os
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import bindparam, delete, insert, select
from sqlalchemy.dialects import postgresql, sqlite

from node.config import Settings
from node.ledger.database import Transaction
from node.ledger.outline_studies import SCANS
from node.ledger.schema.jobs import JobRow
from node.ledger.schema.operations import EventRow
from node.ledger.schema.studies import InstanceRow, OriginRow, QuarantineRow, StudyRow
from node.ledger.studies import holdings
from node.ledger.studies.copies import keep_spare
from node.ledger.studies.marks import wake_marks
from node.ledger.studies.rejection_notes import read_rejection_note
from node.spool.files import Spool, make_dir_durably, sync_dir
from node.spool.incoming import IncomingInstance, InstanceOrigin

_ARRIVAL_ACTIONS = ("received", "received again", "replaced", "fetched")
_SAME_PUSH_S = 60


@dataclass(frozen=True, kw_only=True)
class Recorded:
    """What recording a batch of objects did to their study."""

    pushed: bool
    """False if we had fetched all of them."""
    unheld_at: float | None
    """When the study would be routed if nothing held it."""


class _Stored(NamedTuple):
    """A row of `instances`. A mapped object for each image would be far slower to make."""

    study_id: int
    sop_uid: str
    series_uid: str
    digest: str
    path: str
    size_bytes: int
    received_at: float


_OF_BATCH = (InstanceRow.study_id == bindparam("study"), InstanceRow.sop_uid.in_(bindparam("uids")))
_HELD = select(*(getattr(InstanceRow, name) for name in _Stored._fields)).where(*_OF_BATCH)
_DROP = delete(InstanceRow).where(*_OF_BATCH)


def open_study(tx: Transaction, study_uid: str) -> StudyRow:
    """Lock a study, creating it if it is new."""
    query = select(StudyRow).filter_by(uid=study_uid).with_for_update()
    while (study := tx.scalar(query)) is None:
        new = {"uid": study_uid, "first_received_at": tx.now, "last_received_at": tx.now}
        dialect = sqlite if tx.get_bind().dialect.name == "sqlite" else postgresql
        tx.execute(dialect.insert(StudyRow).values(new).on_conflict_do_nothing())
    return study


def record_arrivals(
    tx: Transaction, settings: Settings, arrivals: Sequence[IncomingInstance], *, hold_s: float = 0
) -> Recorded:
    """Record objects of one study. Their inbox files may go once this has committed.

    The study is not routed for `hold_s`, as more of it is on the way.
    """
    study = open_study(tx, arrivals[0].study_uid)
    actions = _store(tx, Spool(settings.spool_dir), study, arrivals)
    if study.revision and any(one.modality in SCANS for one in arrivals):
        wake_marks(tx, study)
    notes = {one.sop_uid: note for one in arrivals if (note := read_rejection_note(one))}
    changed = False
    tally: Counter[tuple[str, InstanceOrigin]] = Counter()
    pushed = []
    for arrival, action in zip(arrivals, actions, strict=True):
        if _was_fetched(arrival, study, settings):
            action = "fetched" if action == "received" else action
        elif arrival.sop_uid not in notes:  # a note asks for nothing, wherever it was sent
            pushed.append(arrival)
        changed |= action != "received again" and not (arrival.sop_uid in notes and study.revision)
        tally[action, arrival.envelope.origin] += 1
    pushers = {arrival.envelope.origin for arrival in pushed}
    study.urgent |= any(arrival.urgent for arrival in pushed)
    changed |= _add_origins(tx, study, pushers)
    study.pushed |= bool(pushers)
    if changed:
        study.revision += 1
        study.last_received_at = tx.now
    if "replaced" in actions:
        holdings.recount(tx, study)  # what it replaced may have been set aside
    holdings.obey_notes(tx, study, notes)
    resent = bool(pushers) and (study.route_at is not None or _may_be_stale(tx, settings, study))
    if study.pushed and (changed or resent):
        study.route_soon(tx.now + (settings.routing.settle_s if pushers else 0))
    _plan_check(tx, settings, study, arrivals)
    unheld_at = study.route_at
    if unheld_at is not None:
        study.route_soon(tx.now + hold_s)
    for (action, origin), count in tally.items():
        _note(tx, study, action, origin, count)
    return Recorded(pushed=bool(pushers), unheld_at=unheld_at)


def quarantine(tx: Transaction, spool: Spool, arrival: IncomingInstance) -> None:
    """Keep a damaged object, with the reason, and say so in its study if that is here."""
    make_dir_durably(spool.quarantine_dir)
    path = spool.quarantine_dir / f"{arrival.digest}.dcm"
    _link(arrival.path, path)
    sync_dir(path.parent)
    sender = arrival.envelope.origin.calling_ae.upper()
    row = tx.scalar(select(QuarantineRow).filter_by(path=spool.relative(path)))
    row = row or QuarantineRow(path=spool.relative(path))
    row.reason = f"{arrival.problem}."
    row.calling_ae, row.received_at = sender, tx.now
    tx.add(row)
    study_id = tx.scalar(select(StudyRow.id).filter_by(uid=arrival.study_uid))
    tx.note("quarantined", f"From {sender}. {row.reason}", study_id=study_id)


def _link(source: Path, path: Path | str) -> None:
    # The inbox keeps its name for the file until the ledger has committed.
    with contextlib.suppress(FileExistsError):
        os.link(source, path)


def _store(
    tx: Transaction, spool: Spool, study: StudyRow, arrivals: Sequence[IncomingInstance]
) -> list[str]:
    """Put the files in the study's folder and the ledger, and say what became of each."""
    folder = spool.study_dir(study.uid)
    make_dir_durably(folder)
    relative, study_id = spool.relative(folder), study.id
    batch = {"study": study_id, "uids": [arrival.sop_uid for arrival in arrivals]}
    before = {row.sop_uid: _Stored(*row) for row in tx.connection().execute(_HELD, batch)}
    new: dict[str, _Stored] = {}
    spare: list[_Stored] = []
    actions, described, modalities = [], None, set(study.modalities.split())
    for arrival in arrivals:
        uid, name, at = arrival.sop_uid, f"{arrival.digest}.dcm", arrival.envelope.received_at
        known = new.get(uid) or before.get(uid)
        same = known and known.digest == arrival.digest
        overtaken = known and arrival.recovered and known.received_at > at
        if same or not overtaken:
            _link(arrival.path, f"{folder}/{name}")  # the same again restores a file that was lost
        if same or overtaken:
            actions.append("received again")
            continue
        actions.append("replaced" if known else "received")
        if known or arrival.visit is not described:
            _describe(study, arrival, replaces=bool(known))
            described = arrival.visit
        modalities.add(arrival.modality)
        path, size_bytes = f"{relative}/{name}", arrival.size_bytes
        if known:
            spare.append(known)
        new[uid] = _Stored(study_id, uid, arrival.series_uid, arrival.digest, path, size_bytes, at)
    sync_dir(folder)
    study.modalities = " ".join(sorted(modalities - {""}))
    _write_rows(tx, study, new.values(), [row for uid, row in before.items() if uid in new])
    keep_spare(tx, study, spare)
    study.size_bytes += sum(row.size_bytes for row in spare)
    return actions


def _write_rows(
    tx: Transaction, study: StudyRow, new: Collection[_Stored], replaced: Collection[_Stored]
) -> None:
    if replaced:
        uids = [row.sop_uid for row in replaced]
        tx.connection().execute(_DROP, {"study": study.id, "uids": uids})
    if new:
        tx.connection().execute(insert(InstanceRow), [row._asdict() for row in new])
    study.instance_count += len(new) - len(replaced)
    study.size_bytes += sum(row.size_bytes for row in new) - sum(row.size_bytes for row in replaced)


def _describe(study: StudyRow, arrival: IncomingInstance, *, replaces: bool) -> None:
    """An object of another patient may be a stray or a correction; routing finds out which."""
    patient = arrival.visit.patient
    first = not (study.patient_id or study.patient_name)
    if first or holdings.storable(patient.id) == study.patient_id:
        if first or (replaces and arrival.modality not in holdings.MARKS):
            study.issuer = arrival.envelope.origin.patient_domain or study.issuer
            holdings.name_patient(study, patient)
        holdings.describe(study, arrival.visit, anew=replaces)


def _may_be_stale(tx: Transaction, settings: Settings, study: StudyRow) -> bool:
    """Someone who sends an analysed study again may have changed its marks in the PACS."""
    job = select(JobRow.id).filter_by(study_id=study.id).limit(1)
    return bool(settings.queried_pacs and tx.scalar(job))


def _plan_check(
    tx: Transaction, settings: Settings, study: StudyRow, arrivals: Sequence[IncomingInstance]
) -> None:
    """Only a mark that the PACS is known to have had can later be missed there."""
    if (pacs := settings.queried_pacs) is None:
        return
    due_at = tx.now + holdings.FIRST_CHECK_S
    for mark in (arrival for arrival in arrivals if arrival.modality in holdings.MARKS):
        origin = mark.envelope.origin
        if origin.fetched or origin.calling_ae.upper() == (pacs.ae_title or "").upper():
            holdings.remember_in_pacs(tx, study, {mark.sop_uid: mark.series_uid})
        else:
            due_at = tx.now
    study.check_at = min(study.check_at or due_at, due_at)


def _was_fetched(arrival: IncomingInstance, study: StudyRow, settings: Settings) -> bool:
    origin = arrival.envelope.origin
    # Not every PACS names the originator of a C-MOVE.
    to_plain_title = origin.called_ae.upper() == settings.receive.ae_title.upper()
    return origin.fetched or (
        to_plain_title and arrival.envelope.received_at < study.fetching_until
    )


def _add_origins(tx: Transaction, study: StudyRow, pushers: set[InstanceOrigin]) -> bool:
    added = False
    for calling, called in {(o.calling_ae.upper(), o.called_ae.upper()) for o in pushers}:
        if tx.get(OriginRow, (study.id, calling, called)) is None:
            tx.add(OriginRow(study_id=study.id, calling_ae=calling, called_ae=called))
            added = True
    return added


def _note(
    tx: Transaction, study: StudyRow, action: str, origin: InstanceOrigin, count: int
) -> None:
    """One line for each push, however many batches or associations it took."""
    source = f" from {origin.calling_ae.upper()} to {origin.called_ae.upper()}"

    def worded(objects: int) -> str:
        return f"{objects} object{'s' * (objects != 1)}{source}"

    recent = select(EventRow).filter_by(study_id=study.id).order_by(EventRow.id.desc()).limit(16)
    for line in tx.scalars(recent).all():
        if line.action not in (*_ARRIVAL_ACTIONS, "quarantined") or line.at < tx.now - _SAME_PUSH_S:
            break
        if line.objects and (line.action, line.detail) == (action, worded(line.objects)):
            line.objects += count
            line.at, line.detail = tx.now, worded(line.objects)
            return
    line = EventRow(at=tx.now, study_id=study.id, action=action, detail=worded(count))
    line.objects = count
    tx.add(line)
