"""Keeps a clock that jumps from erasing records or stalling work."""

from sqlalchemy import func, select, update
from sqlalchemy.orm import InstrumentedAttribute

from node.ledger.database import Ledger, Transaction
from node.ledger.schema.deliveries import DeliveryRow, NotificationRow
from node.ledger.schema.jobs import JobRow, JobState
from node.ledger.schema.operations import EventRow, HeartbeatRow, TrustedTimeRow
from node.ledger.schema.studies import AskRow, QuarantineRow, StudyRow
from node.logs import log
from pipelines.contract import Need

_HOUR_S = 3600
_LONGEST_DOUBT_S = 72 * _HOUR_S
_SMALLEST_STEP_S = 2
_SETTLING_S = 60
_STAMPS = (StudyRow.last_received_at, JobRow.finished_at, QuarantineRow.received_at)
"""What retention counts from."""


def trusted_now(ledger: Ledger) -> float:
    """Give the time by which to remove things: after a jump, the old time as it would have run on.

    A stop looks like a jump too. Either is believed once the service has run for as long again,
    or for three days.
    """
    with ledger.write() as tx:
        ran_s = ledger.lap_s()
        row = tx.get(TrustedTimeRow, 1, with_for_update=True)
        if row is None:
            last = tx.scalar(select(func.max(StudyRow.last_received_at)))
            row = tx.merge(TrustedTimeRow(id=1, at=tx.now if last is None else last))
        row.at += ran_s
        jump_s = tx.now - row.at
        doubted_s = 0 if row.doubted_s is None else row.doubted_s + ran_s
        if abs(jump_s) < _HOUR_S or doubted_s >= min(abs(jump_s), _LONGEST_DOUBT_S):
            row.at, row.doubted_s = tx.now, None
            return tx.now
        if row.doubted_s is None:
            detail = (
                f"The clock is {abs(jump_s) / _HOUR_S:,.0f} h {'ahead' if jump_s > 0 else 'behind'}"
                ", or coread was stopped. For now, retention goes by the earlier time."
            )
            log.warning(detail)
            tx.note("clock doubted", detail)
        row.doubted_s = doubted_s
        return min(row.at, tx.now)


class ClockWatch:
    """Notices steps of the clock, and mends the times that were written before them."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        with ledger.read() as tx:
            latest = tx.scalar(select(EventRow.at).order_by(EventRow.id.desc()).limit(1))
        # It may have stepped back while nothing ran.
        self._read_at, self._run_s = max(latest or 0, ledger.clock()), ledger.stopwatch()
        self._stepped_back_to: float | None = None
        self._unsettled_until_s = self._run_s

    @property
    def has_just_leapt(self) -> bool:
        """While true, no wait or lease should be ended, as the clock may yet come back."""
        return self._ledger.stopwatch() < self._unsettled_until_s

    def look(self) -> None:
        now, run_s = self._ledger.clock(), self._ledger.stopwatch()
        expected = self._read_at + run_s - self._run_s
        if abs(now - expected) >= _SMALLEST_STEP_S:
            log.warning("The clock stepped by %+.0f s", now - expected)
            with self._ledger.write() as tx:
                if now < expected:
                    _bring_forward(tx, self._ledger)
                elif self._stepped_back_to is not None:
                    _restamp(tx, self._stepped_back_to - _SMALLEST_STEP_S, expected)
            self._stepped_back_to = now if now < expected else None
            self._unsettled_until_s = run_s + _SETTLING_S * (now > expected)
        self._read_at, self._run_s = now, run_s


def _bring_forward(tx: Transaction, ledger: Ledger) -> None:
    """Nothing stays due later than it would be if it were set now."""
    routing, lease_s = ledger.settings.routing, ledger.settings.work.lease_s
    past = (StudyRow.hurried_at, StudyRow.fetching_until, AskRow.asked_at, HeartbeatRow.seen_at)
    began = (JobRow.created_at, JobRow.started_at)
    due = (StudyRow.check_at, DeliveryRow.due_at, NotificationRow.due_at, JobRow.published_at)
    latest: dict[InstrumentedAttribute[float] | InstrumentedAttribute[float | None], float] = {
        **dict.fromkeys((*_STAMPS, *past, *began, *due), 0),
        StudyRow.route_at: routing.settle_s,
        StudyRow.routing_until: lease_s,
        JobRow.due_at: lease_s,
        JobRow.answer_at: routing.say_unmarked_after_s,
        DeliveryRow.leased_until: lease_s,
    }
    # The end of an admin's hurry must not come to look as if it followed the last input.
    overtaken = (StudyRow.hurried_at > tx.now) & (StudyRow.hurried_at < StudyRow.last_received_at)
    tx.execute(update(StudyRow).where(overtaken).values(hurried_at=0))
    for column, ahead_s in latest.items():
        at = tx.now + ahead_s
        tx.execute(update(column.class_).where(column > at).values({column: at}))
    idle = (JobRow.state != JobState.RUNNING) & (JobRow.due_at > tx.now)
    tx.execute(update(JobRow).where(idle).values(due_at=tx.now))
    for need in Need:
        at = tx.now + routing.wait_s(need)
        too_late = (JobRow.need == need) & (JobRow.deadline_at > at)
        tx.execute(update(JobRow).where(too_late).values(deadline_at=at))


def _restamp(tx: Transaction, start: float, end: float) -> None:
    """What was stamped while the clock was behind is not old."""
    for column in _STAMPS:
        tx.execute(update(column.class_).where(column.between(start, end)).values({column: tx.now}))
