"""Keeps a replaced file until it has been compared with its successor, and no longer."""

from collections.abc import Collection, Sequence
from typing import Protocol

from sqlalchemy import delete, exists, func, insert, or_, select

from node.ledger.database import Transaction
from node.ledger.schema.copies import CopyRow
from node.ledger.schema.jobs import JobRow, JobState
from node.ledger.schema.studies import InstanceRow, PriorRow, StudyRow
from node.spool.files import Spool


class StoredFile(Protocol):
    """A row of `instances`, mapped or not."""

    @property
    def sop_uid(self) -> str: ...
    @property
    def digest(self) -> str: ...
    @property
    def path(self) -> str: ...
    @property
    def size_bytes(self) -> int: ...


def retire(tx: Transaction, study: StudyRow, rows: Collection[InstanceRow]) -> None:
    """Take objects out of a locked study. Their files go once their content has been noted."""
    keep_spare(tx, study, rows)
    study.instance_count -= sum(row.set_aside is None for row in rows)
    for row in rows:
        tx.delete(row)


def keep_spare(tx: Transaction, study: StudyRow, files: Collection[StoredFile]) -> None:
    """Note replaced files as spare. They count in the study's size until they are deleted."""
    columns = ("sop_uid", "digest", "path", "size_bytes")
    rows = [{name: getattr(file, name) for name in columns} for file in files]
    if rows:
        tx.connection().execute(insert(CopyRow).values(study_id=study.id), rows)


def spare_bytes(tx: Transaction, study_id: int) -> int:
    """Sum the sizes of a study's spare files."""
    total = select(func.sum(CopyRow.size_bytes)).filter_by(study_id=study_id)
    return int(tx.scalar(total.where(CopyRow.path.is_not(None))) or 0)


def copies_of(tx: Transaction, study_id: int) -> Sequence[CopyRow]:
    """List a study's copies, oldest first."""
    return tx.scalars(select(CopyRow).filter_by(study_id=study_id).order_by(CopyRow.id)).all()


def has_lost_objects(tx: Transaction, study_id: int) -> bool:
    """Whether any object has left the spool and not returned."""
    held = select(InstanceRow.sop_uid).filter_by(study_id=study_id)
    lost = exists().where(CopyRow.study_id == study_id, CopyRow.sop_uid.not_in(held))
    return bool(tx.scalar(select(lost)))


def restore_originals(tx: Transaction, spool: Spool, study: StudyRow) -> None:
    """Where a lossy copy has replaced its original, put the original back."""
    copies = copies_of(tx, study.id)
    degraded = {copy.digest: copy for copy in copies if copy.is_degraded}
    originals = {c.known_as: c for c in copies if c.path and c.known_as and not c.is_degraded}
    restored = 0
    for row in tx.scalars(select(InstanceRow).filter_by(study_id=study.id)).all():
        lossy = degraded.get(row.digest)
        original = originals.get(lossy.known_as or "") if lossy else None
        if lossy and original and original.path and spool.path(original.path).exists():
            tx.add(_like(lossy, path=row.path))
            row.digest, row.path = original.digest, original.path
            row.size_bytes, original.path = original.size_bytes, None
            restored += 1
    if restored:
        detail = f"Of {restored} object(s), whose originals are here."
        tx.note("lossy copies dropped", detail, study_id=study.id)


def delete_spare_files(tx: Transaction, spool: Spool, study: StudyRow) -> None:
    """Delete a locked study's spare files, unless a job may read them or they await comparing."""
    copies = copies_of(tx, study.id)
    held = tx.scalars(select(InstanceRow).filter_by(study_id=study.id)).all()
    compared = {copy.digest for copy in copies if copy.known_as}
    awaited = {row.sop_uid for row in held if row.digest not in compared}
    if _is_being_read(tx, study):
        return
    paths, kept = {row.path for row in held}, set()
    for copy in reversed(copies):
        if copy.path and copy.known_as and copy.sop_uid not in awaited:
            if copy.path not in paths:  # the same bytes may have come back
                spool.path(copy.path).unlink(missing_ok=True)
            study.size_bytes -= copy.size_bytes
            copy.path = None
        if copy.path is None and copy.digest in kept:
            tx.delete(copy)
        if copy.known_as:
            kept.add(copy.digest)


def forget_spare_files(tx: Transaction, study: StudyRow) -> None:
    """Forget a locked study's spare files, for a caller that removes all of its files."""
    tx.execute(delete(CopyRow).filter_by(study_id=study.id, known_as=None))
    for copy in copies_of(tx, study.id):
        copy.path = None


def _like(copy: CopyRow, *, path: str) -> CopyRow:
    names = set(CopyRow.__table__.columns.keys()) - {"id", "path"}
    return CopyRow(path=path, **{name: getattr(copy, name) for name in names})


def _is_being_read(tx: Transaction, study: StudyRow) -> bool:
    follow_ups = select(PriorRow.study_id).filter_by(prior_id=study.id)
    reader = or_(JobRow.study_id == study.id, JobRow.study_id.in_(follow_ups))
    return bool(tx.scalar(select(exists().where(JobRow.state == JobState.RUNNING, reader))))
