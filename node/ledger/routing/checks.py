"""Schedules a study's checks against the PACS, and records what they find."""

import hashlib
import math
from collections.abc import Collection, Sequence

from sqlalchemy import exists, select, update

from node.ledger.database import Ledger
from node.ledger.routing.ownership import Claim, PacsWord, owner_of
from node.ledger.schema.jobs import JobRow
from node.ledger.schema.studies import InstanceRow, PriorRow, StudyRow
from node.ledger.studies import holdings
from pipelines.imaging.study import Patient

HAS_JOB = exists().where(JobRow.study_id == StudyRow.id)
_LONGEST_RETRY_S = 600


def claim(ledger: Ledger, study_id: int) -> bool:
    """Take a check that is due. One that no result could depend on is dropped instead."""
    with ledger.write() as tx:
        study = tx.lock_study(study_id)
        if study is None or study.check_at is None or study.check_at > tx.now:
            return False
        compared = exists().where(PriorRow.prior_id == study_id)
        matters = tx.scalar(select(StudyRow.id).filter_by(id=study_id).where(HAS_JOB | compared))
        if not (matters and study.size_bytes and ledger.settings.queried_pacs):
            study.check_at = None
            return False
        study.check_at = tx.now + _LONGEST_RETRY_S  # if this one comes to no end
        return True


def schedule(ledger: Ledger, study_id: int, *, failed: bool) -> StudyRow | None:
    """Set the next check. The gaps double, so a study costs about 15 checks in a month."""
    with ledger.write() as tx:
        if study := tx.lock_study(study_id):
            gap_s = max(holdings.FIRST_CHECK_S, tx.now - study.last_received_at)
            study.check_at = tx.now + (min(gap_s / 4, _LONGEST_RETRY_S) if failed else gap_s)
        return study


def bring_forward(ledger: Ledger, study_id: int, gap_s: float) -> None:
    """Have the next check come within `gap_s`."""
    with ledger.write() as tx:
        if study := tx.lock_study(study_id):
            study.check_at = min(study.check_at or math.inf, tx.now + gap_s)


def record_marks(ledger: Ledger, study_id: int, listed: dict[str, str], absent: set[str]) -> bool:
    """Record which marks the PACS has. True if any has gone from it."""
    with ledger.write() as tx:
        study = tx.lock_study(study_id)
        return bool(study and holdings.match_pacs(tx, study, listed=listed, absent=absent))


def was_refetched(study: StudyRow, named: Collection[Patient]) -> bool:
    """Whether the study, as it is now, was fetched anew when the PACS named these patients."""
    return study.refetched_for == _occasion(study, named)


def record_refetch(ledger: Ledger, study_id: int, named: Collection[Patient]) -> None:
    """Record that a study was fetched anew, because the PACS named these patients."""
    with ledger.write() as tx:
        if study := tx.lock_study(study_id):
            study.refetched_for = _occasion(study, named)


def record_undoubted(ledger: Ledger, read: StudyRow) -> None:
    """Record that a study's objects, at the revision that was read, all name its patient."""
    with ledger.write() as tx:
        tx.execute(update(StudyRow).filter_by(id=read.id).values(undoubted_revision=read.revision))


def settle_patient(ledger: Ledger, study_id: int, word: PacsWord | None) -> None:
    """Decide whose study it is, and set aside the objects that name someone else."""
    while True:  # until nothing arrives while the files are being read
        with ledger.read() as tx:
            revision = tx.get_one(StudyRow, study_id).revision
        claims = read_claims(ledger, candidates(ledger, study_id))
        with ledger.write() as tx:
            if (study := tx.lock_study(study_id)) is None:
                return
            if study.revision != revision:
                continue
            vouched = holdings.vouched_for(tx, study)
            known = vouched or holdings.was_answered(tx, study)
            owner = owner_of(claims, holdings.patient_of(study) if known else None, vouched, word)
            if owner is None:
                holdings.set_strays_aside(tx, study, {})
                return
            own = (c.visit for c in claims if c.scanned and not c.contradicts(owner))
            holdings.assign_patient(tx, study, owner, next(own, None))
            strays = {c.sop_uid: c.patient.id for c in claims if c.contradicts(owner)}
            holdings.set_strays_aside(tx, study, strays)
            return


def candidates(ledger: Ledger, study_id: int) -> list[InstanceRow]:
    """The objects that count if they are this patient's."""
    with ledger.read() as tx:
        rows = holdings.held_objects(tx, study_id)
    return [row for row in rows if row.set_aside in (None, *holdings.STRAYS)]


def read_claims(ledger: Ledger, rows: Sequence[InstanceRow]) -> list[Claim]:
    """Read what each object says of its patient."""
    read = (Claim.read(row, ledger.settings.spool_dir) for row in rows)
    return [claim for claim in read if claim]


def _occasion(study: StudyRow, named: Collection[Patient]) -> str:
    return hashlib.sha256(repr((study.revision, sorted(map(repr, named)))).encode()).hexdigest()
