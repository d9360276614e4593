"""Keeps the report at each HL7 or FHIR destination in step with the released result.

A message is written for one destination, from what that one has received, and is then stored like
any result object. Its row's `series_uid` names the report that it begins, corrects or withdraws.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import count

from sqlalchemy import select

from node.config import Settings
from node.config.deliver import Destination
from node.ledger.database import Transaction
from node.ledger.schema.deliveries import DeliveryRow, Receipt
from node.ledger.schema.jobs import FindingsRow, JobRow, JobState, Release, ResultRow
from node.ledger.schema.monitor import WithdrawalRow
from node.ledger.schema.studies import StudyRow
from node.messages.content import ReportUpdate, ResultContent
from node.messages.encode import encode_message, suffix_for
from node.results.kinds import MESSAGE_KINDS, ResultKind
from node.spool.files import Spool, write_durably
from pipelines.identity import PRODUCT, result_uid


@dataclass(frozen=True)
class _OpenReport:
    """A report that a destination has or may have, and that is not withdrawn."""

    uid: str
    job_id: int
    """The last that it may have heard of."""
    shown: Sequence[ResultContent]
    history: Sequence[ResultContent]


def queue_messages(
    tx: Transaction, settings: Settings, job: JobRow, *, only: Collection[str] | None = None
) -> None:
    """Tell the destinations of a released job. With nothing to send, withdraw what they have."""
    takers = [to for to in settings.message_destinations if only is None or to.name in only]
    if not takers:
        return
    content = _content(tx, job.id)
    if content and not content.filing.patient_id.strip():
        why = "The study has no Patient ID to file a message under."
        tx.note("no message sent", why, study_id=job.study_id, job_id=job.id)
        content = None
    for to in takers:
        report = _open_report(tx, job, to)
        if report and not (content and content.filing.record == report.shown[-1].filing.record):
            if content or job.state is JobState.DONE:
                reason = "The study's patient or accession number was corrected."
            else:
                reason = "The study has changed, and a new analysis gave no result."
            _withdraw(tx, settings, to, report, PRODUCT, reason)
            report = None
        if content:
            update = ReportUpdate(
                uid=result_uid(content.uid, to.name),
                report_uid=report.uid if report else _new_report_uid(tx, job, to, content),
                created=datetime.now().astimezone(),
                new=content,
                outdated=report.shown if report else (),
                history=report.history if report else (),
            )
            _queue(tx, settings, to, job.id, update)


def withdraw_messages(
    tx: Transaction, settings: Settings, job: JobRow, actor: str, reason: str
) -> list[str]:
    """After a job's withdrawal, withdraw each report that no result stands behind; name where.

    The report may show an earlier job, whose correction never arrived.
    """
    if not settings.message_destinations:
        return []
    alike = select(JobRow.id).filter_by(study_id=job.study_id, pipeline=job.pipeline)
    if tx.scalar(alike.filter_by(release=Release.RELEASED)):
        return []
    told = []
    for to in settings.message_destinations:
        if report := _open_report(tx, job, to):
            _withdraw(tx, settings, to, report, actor, reason)
            told.append(to.name)
    return told


def _sent(tx: Transaction, job: JobRow, to: Destination) -> list[tuple[ResultRow, Receipt]]:
    sent = tx.execute(
        select(ResultRow, DeliveryRow.receipt)
        .join(DeliveryRow)
        .join(JobRow, JobRow.id == ResultRow.job_id)
        .where(JobRow.study_id == job.study_id, JobRow.pipeline == job.pipeline)
        .where(DeliveryRow.destination == to.name, ResultRow.kind.in_(MESSAGE_KINDS))
        .order_by(ResultRow.id)
    )
    return [(row, receipt) for row, receipt in sent]


def _withdrawn(sent: Sequence[tuple[ResultRow, Receipt]]) -> set[str]:
    return {row.series_uid for row, _ in sent if row.kind is ResultKind.WITHDRAWAL_MESSAGE}


def _open_report(tx: Transaction, job: JobRow, to: Destination) -> _OpenReport | None:
    withdrawn = _withdrawn(sent := _sent(tx, job, to))
    shown: list[ResultRow] = []
    for row, receipt in sent:
        if row.series_uid not in withdrawn and receipt is not Receipt.NONE:
            # One that was acknowledged has replaced all before it.
            shown = [row] if receipt is Receipt.STORED else [*shown, row]
    if not shown:
        return None
    uid = shown[-1].series_uid
    contents = {row.job_id: _content(tx, row.job_id) for row, _ in sent if row.series_uid == uid}
    return _OpenReport(
        uid,
        shown[-1].job_id,
        shown=[content for row in shown if (content := contents.get(row.job_id))],
        history=[content for content in contents.values() if content],
    )


def _new_report_uid(tx: Transaction, job: JobRow, to: Destination, content: ResultContent) -> str:
    """A ledger that was restored gives the same again, so the destination keeps one report."""
    filing, withdrawn = content.filing, _withdrawn(_sent(tx, job, to))
    record = filing.patient_id, filing.issuer.name, filing.accession_number
    uids = (result_uid("report", filing.study_uid, job.pipeline, *record, n) for n in count())
    return next(uid for uid in uids if uid not in withdrawn)


def _content(tx: Transaction, job_id: int) -> ResultContent | None:
    stored = tx.scalar(select(FindingsRow.message_content).filter_by(job_id=job_id))
    return ResultContent.from_json(stored) if stored else None


def _withdraw(
    tx: Transaction,
    settings: Settings,
    to: Destination,
    report: _OpenReport,
    actor: str,
    reason: str,
) -> None:
    update = ReportUpdate(
        uid=result_uid(report.uid, to.name, "withdrawal"),
        report_uid=report.uid,
        created=datetime.now().astimezone(),
        new=None,
        outdated=report.shown,
        history=report.history,
        reason=reason,
    )
    # With the job whose patient it names, so that erasing that patient finds it.
    row = _queue(tx, settings, to, report.job_id, update)
    task = {"job_id": row.job_id, "last_result_id": row.id, "reason": reason}
    tx.add(WithdrawalRow(**task, destination=to.name, opened_by=actor, opened_at=tx.now))


def _queue(
    tx: Transaction, settings: Settings, to: Destination, job_id: int, update: ReportUpdate
) -> ResultRow:
    spool = Spool(settings.spool_dir)
    study = tx.get_one(StudyRow, tx.get_one(JobRow, job_id).study_id)
    path = spool.study_dir(study.uid) / "results" / f"{update.uid}{suffix_for(to)}"
    write_durably(path, encode_message(update, to))
    row = ResultRow(
        job_id=job_id,
        kind=ResultKind.MESSAGE if update.new else ResultKind.WITHDRAWAL_MESSAGE,
        sop_class_uid="",
        series_uid=update.report_uid,
        sop_uid=update.uid,
        path=spool.relative(path),
    )
    tx.add(row)
    tx.flush()
    tx.add(DeliveryRow(result_id=row.id, destination=to.name, due_at=tx.now, created_at=tx.now))
    return row
