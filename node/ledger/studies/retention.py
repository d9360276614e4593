"""Removes what has been kept long enough, and never work that is unfinished or undelivered."""

from sqlalchemy import ColumnElement, delete, exists, func, or_, select
from sqlalchemy.orm import aliased

from node.ledger.clock import trusted_now
from node.ledger.database import Ledger, Transaction
from node.ledger.outline_studies import may_serve_a_scan
from node.ledger.schema.copies import CopyRow
from node.ledger.schema.deliveries import DeliveryRow, DeliveryState
from node.ledger.schema.jobs import UNFINISHED, JobRow, JobState, Release, ResultRow
from node.ledger.schema.operations import UNSENT, EventRow
from node.ledger.schema.studies import InstanceRow, PriorRow, QuarantineRow, SetAside, StudyRow
from node.ledger.studies.copies import forget_spare_files, retire
from node.ledger.studies.erasure import erase_study
from node.ledger.studies.marks import make_dormant
from node.ledger.studies.recognising import recognise_copies
from node.ledger.studies.unrecorded import account_for_files
from node.logs import log
from node.spool.files import Spool

_DAY_S = 86_400
_AWAKE = InstanceRow.set_aside.is_distinct_from(SetAside.DORMANT)


def apply_retention(ledger: Ledger, *, search_spool: bool = True) -> None:
    """Remove the images, records and quarantined files that have expired.

    `search_spool` also lists every study's folder, for files that the ledger lacks.
    """
    keep, now = ledger.settings.retention, trusted_now(ledger)
    if search_spool:
        account_for_files(ledger, results_kept_since=now - keep.finished_days * _DAY_S)
    has_results = _has_job(JobRow.release.is_not(None))
    # Such a study's content must be known again, should it return in another encoding.
    bears_a_result = has_results | exists().where(PriorRow.prior_id == StudyRow.id)
    images_expired = (StudyRow.size_bytes > 0) & or_(
        _idle_since(now - keep.finished_days * _DAY_S),
        ~has_results & _idle_since(now - keep.unwanted_days * _DAY_S),
    )
    records_expired = (StudyRow.size_bytes == 0) & or_(
        _idle_since(now - keep.records_days * _DAY_S),
        ~bears_a_result & _idle_since(now - keep.finished_days * _DAY_S),
    )
    for study_id in _removable(ledger, images_expired & bears_a_result):
        recognise_copies(ledger, study_id, every_object=True)
    for study_id in _removable(ledger, images_expired):
        _remove_images(ledger, study_id, images_expired)
    for study_id in _removable(ledger, records_expired):
        with ledger.write() as tx:
            if study := _lock_if(tx, study_id, records_expired):
                erase_study(tx, ledger.settings, study)
                log.info("Retention removed the records of study %d", study_id)
    with ledger.write() as tx:
        too_old = QuarantineRow.received_at < now - keep.finished_days * _DAY_S
        for row in tx.scalars(select(QuarantineRow).where(too_old).with_for_update()).all():
            Spool(ledger.settings.spool_dir).path(row.path).unlink(missing_ok=True)
            tx.delete(row)
            log.info("Retention removed quarantined file %d", row.id)
        old = EventRow.at < now - keep.records_days * _DAY_S
        if ledger.settings.syslog:
            old &= ~UNSENT
        lines = tx.connection().execute(delete(EventRow).where(old, EventRow.study_id.is_(None)))
        if lines.rowcount:
            log.info("Retention removed %d lines of history", lines.rowcount)
        spare = select(CopyRow.study_id).where(CopyRow.path.is_not(None))
        with_spare_files = tx.scalars(spare.distinct()).all()
    for study_id in with_spare_files:
        recognise_copies(ledger, study_id)


def _remove_images(ledger: Ledger, study_id: int, expired: ColumnElement[bool]) -> None:
    # Rows go first, so that a crash leaves only spare files, which `size_bytes` still shows.
    with ledger.write() as tx:
        study = _lock_if(tx, study_id, expired)
        if study is None:
            return
        make_dormant(tx, study)
        held = select(InstanceRow).filter_by(study_id=study_id)
        retire(tx, study, tx.scalars(held.where(_AWAKE)).all())
        study.instance_count = 0
        log.info("Retention removed the images of study %d, %d bytes", study_id, study.size_bytes)
        study.revision += 1
        tx.note("images removed", "They were kept as long as configured.", study_id=study_id)
    spool = Spool(ledger.settings.spool_dir)
    with ledger.write() as tx:
        study = tx.lock_study(study_id)
        if study is None:
            return
        kept = set(tx.scalars(select(InstanceRow.path).filter_by(study_id=study_id)))
        for path in spool.study_dir(study.uid).glob("*.dcm"):
            if spool.relative(path) not in kept:
                path.unlink()
        forget_spare_files(tx, study)
        size = select(func.sum(InstanceRow.size_bytes)).filter_by(study_id=study_id)
        study.size_bytes = int(tx.scalar(size.where(_AWAKE)) or 0)


def _removable(ledger: Ledger, expired: ColumnElement[bool]) -> list[int]:
    with ledger.read() as tx:
        return list(tx.scalars(select(StudyRow.id).where(expired, ~_still_needed())))


def _lock_if(tx: Transaction, study_id: int, expired: ColumnElement[bool]) -> StudyRow | None:
    study = tx.lock_study(study_id)
    unchanged = select(StudyRow.id).filter_by(id=study_id).where(expired, ~_still_needed())
    return study if tx.scalar(unchanged) else None


def _has_job(*conditions: ColumnElement[bool]) -> ColumnElement[bool]:
    return exists().where(JobRow.study_id == StudyRow.id, *conditions)


def _idle_since(time: float) -> ColumnElement[bool]:
    return (StudyRow.last_received_at < time) & ~_has_job(JobRow.finished_at >= time)


def _still_needed() -> ColumnElement[bool]:
    follow_up = aliased(StudyRow)
    return or_(
        StudyRow.route_at.is_not(None),
        StudyRow.routing_failed,
        may_serve_a_scan(),
        _has_job(JobRow.is_current.is_(True), JobRow.state.in_((*UNFINISHED, JobState.FAILED))),
        _has_job(JobRow.release == Release.HELD),
        _has_job(
            ResultRow.job_id == JobRow.id,
            DeliveryRow.result_id == ResultRow.id,
            DeliveryRow.state.not_in((DeliveryState.DELIVERED, DeliveryState.CANCELLED)),
        ),
        exists().where(
            PriorRow.prior_id == StudyRow.id,
            follow_up.id == PriorRow.study_id,
            follow_up.instance_count > 0,
        ),
    )
