"""Calls a released result back from each destination, naming only what that one received."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from copy import deepcopy
from datetime import datetime
from functools import cache, partial
from typing import TYPE_CHECKING, TypeVar

from sqlalchemy import ColumnElement, exists, or_, select
from sqlalchemy.orm import aliased

from node.config import Settings
from node.ledger.database import Ledger, Transaction
from node.ledger.notifying import notify
from node.ledger.results.forgotten import unrecalled
from node.ledger.results.messages import withdraw_messages
from node.ledger.results.standing import LIVE
from node.ledger.schema.deliveries import DeliveryRow, DeliveryState, Receipt
from node.ledger.schema.forgotten import ForgottenRow
from node.ledger.schema.jobs import Flaw, JobRow, JobState, Release, ResultRow
from node.ledger.schema.monitor import WithdrawalRow
from node.ledger.schema.operations import Pausable, PauseRow
from node.ledger.schema.studies import StudyRow
from node.logs import log_failure
from node.results.kinds import ResultKind
from pipelines.contract import Need
from pipelines.identity import PRODUCT

if TYPE_CHECKING:
    from pydicom import Dataset

    from node.results.context import ResultObject

_WHY = {
    Flaw.REJECTED: "An image, mark or outline that it rested on was rejected or deleted.",
    Flaw.UNSAFE: "Images that it rested on were another patient's, or rejected for patient safety.",
    Flaw.WRONG_PATIENT: "It was filed under the wrong patient.",
}
_RECALLS = (ResultKind.REJECTION_NOTE, ResultKind.WITHDRAWAL_MESSAGE)
_REPLACED = "Replaced by a newer result."
_IMAGES = (ResultKind.SEG, ResultKind.KEY_IMAGE, ResultKind.PARAMETRIC_MAP)
_Sent = TypeVar("_Sent", ResultRow, ForgottenRow)
_Received = dict[str, dict[_Sent, Receipt]]


def replace_result(tx: Transaction, settings: Settings, old: JobRow, new: JobRow) -> None:
    """Reject a result wherever it arrived. One that endangers a patient is withdrawn too."""
    if old.flaw in (Flaw.UNSAFE, Flaw.WRONG_PATIENT):
        _withdraw_for_flaw(tx, settings, old, old.flaw)
        return
    received = stop_sending(tx, old, Release.REPLACED)
    headers_of = partial(_headers, tx, settings, new)
    _send_notes(tx, settings, new, received, headers_of, _REPLACED, unsafe=False)


def replace_forgotten(tx: Transaction, settings: Settings, new: JobRow) -> None:
    """Reject the results that only the PACS knew of, now that a job's take their place."""
    _reject_forgotten(tx, settings, new, _REPLACED, unsafe=False)


def withdraw_result(
    tx: Transaction, settings: Settings, job: JobRow, actor: str, reason: str, *, unsafe: bool
) -> list[str]:
    """Give each destination that has any of it a notice, a rejection note and a task; name them."""
    from node.results.withdrawal import encode_withdrawn_image

    rejected_before = job.release is Release.REPLACED  # so only the tasks are left to open
    was_released = job.release is Release.RELEASED
    received = stop_sending(tx, job, Release.WITHDRAWN)
    for results, names in _alike(received.items()).items():
        if not rejected_before and (takers := _taking(settings, names, ResultKind.KEY_IMAGE)):
            headers = _headers(tx, settings, job, results)
            notice = encode_withdrawn_image(headers, reason, datetime.now())
            _send(tx, settings, job, notice, takers)
        task = {"job_id": job.id, "last_result_id": results[-1].id, "reason": reason}
        tx.add_all(
            WithdrawalRow(**task, destination=name, opened_by=actor, opened_at=tx.now)
            for name in names
        )
    if not rejected_before:
        headers_of = partial(_headers, tx, settings, job)
        _send_notes(tx, settings, job, received, headers_of, reason, unsafe=unsafe)
    if was_released:  # a later edition of it may be among them
        _reject_forgotten(tx, settings, job, reason, unsafe=unsafe)
    told = withdraw_messages(tx, settings, job, actor, reason)
    tx.note("withdrawn", reason, study_id=job.study_id, job_id=job.id, actor=actor)
    notify(tx, settings, {"event": "result_withdrawn", "job": job.id})
    return sorted({*received, *told})


def withdraw_flawed(ledger: Ledger) -> None:
    """Withdraw each flawed result, unless it can safely await a replacement that is under way."""
    due = select(JobRow).where(_must_go())
    with ledger.read() as tx:
        jobs = tx.scalars(due).all()
    for found in jobs:
        try:
            warm_drawing()
            with ledger.write() as tx:
                tx.lock_study(found.study_id)
                if (job := tx.scalar(due.where(JobRow.id == found.id))) and job.flaw:
                    _withdraw_for_flaw(tx, ledger.settings, job, job.flaw)
        except Exception as error:  # noqa: BLE001 - it stays due, and must not hold up the others
            log_failure(f"Withdrawing the result of job {found.id}", error)


def warm_drawing() -> None:
    """Prepare to draw a notice. The first is slow, so call this before locking the ledger."""
    from node.results.encode import warm

    warm()


def withdrawn_results(tx: Transaction, task: WithdrawalRow) -> Sequence[ResultRow]:
    """The objects that a task's destination must delete."""
    rows = select(ResultRow).filter_by(job_id=task.job_id).order_by(ResultRow.id)
    received = exists().where(
        DeliveryRow.result_id == ResultRow.id,
        DeliveryRow.destination == task.destination,
        DeliveryRow.receipt != Receipt.NONE,
    )
    taken_back = ResultRow.id <= task.last_result_id, ResultRow.kind.not_in(_RECALLS)
    return tx.scalars(rows.where(received, *taken_back)).all()


@cache
def _must_go() -> ColumnElement[bool]:
    successor = aliased(JobRow)
    paused = select(PauseRow.name).filter_by(kind=Pausable.PIPELINE)
    under_way = exists().where(
        successor.study_id == JobRow.study_id,
        successor.pipeline == JobRow.pipeline,
        successor.pipeline.not_in(paused),
        successor.state.in_((JobState.QUEUED, JobState.RUNNING)) | (successor.need == Need.PRIOR),
    )
    unrouted = exists().where(StudyRow.id == JobRow.study_id, StudyRow.route_at.is_not(None))
    live = JobRow.release.in_(LIVE)
    return or_(
        (JobRow.flaw == Flaw.REJECTED) & live & ~under_way & ~unrouted,
        (JobRow.flaw == Flaw.UNSAFE) & live,
        # An archive that ignores rejection notes still shows the replaced ones to that patient.
        (JobRow.flaw == Flaw.WRONG_PATIENT) & JobRow.release.in_((*LIVE, Release.REPLACED)),
    )


def _withdraw_for_flaw(tx: Transaction, settings: Settings, job: JobRow, flaw: Flaw) -> None:
    withdraw_result(tx, settings, job, PRODUCT, _WHY[flaw], unsafe=flaw is not Flaw.REJECTED)


def stop_sending(tx: Transaction, job: JobRow, release: Release) -> _Received[ResultRow]:
    """Cancel what is unsent, and say which DICOM objects each destination has or may have."""
    job.release = release
    received: _Received[ResultRow] = defaultdict(dict)
    for delivery, result in tx.execute(
        select(DeliveryRow, ResultRow)
        .join(ResultRow)
        .where(ResultRow.job_id == job.id, ResultRow.kind.not_in(_RECALLS))
        .order_by(ResultRow.id, DeliveryRow.id)
        .with_for_update(of=DeliveryRow)
    ).all():
        if delivery.receipt is not Receipt.NONE and result.kind is not ResultKind.MESSAGE:
            there = received[delivery.destination]
            there[result] = (
                Receipt.STORED if there.get(result) is Receipt.STORED else delivery.receipt
            )
        if delivery.state in (DeliveryState.PENDING, DeliveryState.FAILED):
            delivery.state, delivery.reason = DeliveryState.CANCELLED, f"The result was {release}."
    return received


def _reject_forgotten(
    tx: Transaction, settings: Settings, job: JobRow, reason: str, *, unsafe: bool
) -> None:
    """The PACS has listed them. Another destination may have whichever kinds it takes."""
    if not (rows := unrecalled(tx, job.study_id, job.pipeline)):
        return
    received: _Received[ForgottenRow] = {}
    for to in settings.destinations:
        if settings.queried_pacs and to.address == settings.queried_pacs.address:
            received[to.name] = dict.fromkeys(rows, Receipt.STORED)
        else:
            received[to.name] = {row: Receipt.UNKNOWN for row in rows if to.takes(row.kind)}
    own = select(ResultRow).filter_by(job_id=job.id).order_by(ResultRow.id).limit(1)
    (like,) = _headers(tx, settings, job, tx.scalars(own).all())
    _send_notes(tx, settings, job, received, partial(_stand_ins, like), reason, unsafe=unsafe)
    for row in rows:
        row.is_recalled = True


def _stand_ins(like: "Dataset", rows: Sequence[ForgottenRow]) -> "list[Dataset]":
    """Headers for objects whose files are lost, with the patient and maker of one that is here."""
    headers = [deepcopy(like) for _ in rows]
    for header, row in zip(headers, rows, strict=True):
        header.SOPClassUID, header.SOPInstanceUID = row.sop_class_uid, row.sop_uid
        header.SeriesInstanceUID, header.SeriesNumber = row.series_uid, row.series_number
        header.pop("Rows", None)
        if row.kind in _IMAGES:
            header.Rows = 1
    return headers


def _send_notes(
    tx: Transaction,
    settings: Settings,
    job: JobRow,
    received: _Received[_Sent],
    headers_of: "Callable[[Sequence[_Sent]], list[Dataset]]",
    reason: str,
    *,
    unsafe: bool,
) -> None:
    from node.results.withdrawal import encode_rejection_note

    # An archive may refuse a note that names anything it lacks, so each doubt has its own.
    parts: list[tuple[str, list[_Sent]]] = []
    for name, receipts in received.items():
        parts.append((name, [row for row in receipts if receipts[row] is Receipt.STORED]))
        parts += ((name, [row]) for row in receipts if receipts[row] is Receipt.UNKNOWN)
    for results, names in _alike(parts).items():
        if takers := _taking(settings, names, ResultKind.REJECTION_NOTE):
            note = encode_rejection_note(headers_of(results), reason, datetime.now(), unsafe=unsafe)
            _send(tx, settings, job, note, takers)


def _alike(
    parts: Iterable[tuple[str, Collection[_Sent]]],
) -> dict[tuple[_Sent, ...], list[str]]:
    """The destinations that have the same objects, and so can share what is said about them."""
    names = defaultdict(list)
    for name, results in parts:
        if results:
            names[tuple(results)].append(name)
    return names


def _taking(settings: Settings, names: Collection[str], kind: ResultKind) -> list[str]:
    return [to.name for to in settings.destinations if to.name in names and to.takes(kind)]


def _headers(
    tx: Transaction, settings: Settings, job: JobRow, results: Sequence[ResultRow]
) -> "list[Dataset]":
    from node.ledger.results.files import read_headers
    from node.results.withdrawal import refile
    from pipelines.imaging.study import Patient

    headers = read_headers(settings, results)
    if job.flaw is Flaw.WRONG_PATIENT:
        # Under the former patient they would bring back one whom the PACS has deleted.
        now = tx.get_one(StudyRow, job.study_id)
        patient = Patient(now.patient_id, now.issuer, now.patient_name, now.birth_date, now.sex)
        refile(headers[0], patient, now.accession_number)
    return headers


def _send(
    tx: Transaction, settings: Settings, job: JobRow, made: "ResultObject", names: Iterable[str]
) -> None:
    from node.ledger.results.files import store_results

    (row,) = store_results(settings, job.id, tx.get_one(StudyRow, job.study_id).uid, [made])
    tx.add(row)
    tx.flush()
    tx.add_all(
        DeliveryRow(result_id=row.id, destination=name, due_at=tx.now, created_at=tx.now)
        for name in names
    )
