"""How many jobs ended, and how long they took."""

from bisect import bisect_right
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from itertools import pairwise

from sqlalchemy import bindparam, func, select

from node.ledger.database import Transaction
from node.ledger.schema.jobs import JobRow, JobState

ENDINGS = (JobState.DONE, JobState.DECLINED, JobState.FAILED)
MAX_TIMED = 4000
"""Turnaround comes from an even sample of this many jobs, where more ended."""

_ENDED_WITHIN = (JobRow.finished_at >= bindparam("start")) & (JobRow.finished_at < bindparam("end"))
_ENDINGS = select(*(func.count().filter(JobRow.state == one) for one in ENDINGS)).where(
    _ENDED_WITHIN
)


class Span(StrEnum):
    """How far back the charts look."""

    DAY = "24h"
    WEEK = "7d"
    MONTH = "30d"


_STEP_HOURS_AND_STEPS = {Span.DAY: (1, 24), Span.WEEK: (6, 28), Span.MONTH: (24, 30)}


@dataclass(frozen=True)
class Period:
    """The jobs that ended in a stretch of time, and their turnaround."""

    start: float
    ended: dict[JobState, int]
    median_s: float | None
    """From being queued to having a result."""
    slowest_5_percent_s: float | None


@dataclass(frozen=True)
class Activity:
    """A span's figures, as a whole and period by period."""

    span: Span
    whole: Period
    periods: list[Period]


def read_activity(tx: Transaction, span: Span = Span.DAY) -> Activity:
    """Count and time the jobs that ended within a span."""
    hours, steps = _STEP_HOURS_AND_STEPS[span]
    now = datetime.fromtimestamp(tx.now)
    last = now.replace(hour=now.hour // hours * hours, minute=0, second=0, microsecond=0)
    edges = [(last + timedelta(hours=hours * step)).timestamp() for step in range(1 - steps, 2)]
    counts = [
        dict(zip(ENDINGS, tx.execute(_ENDINGS, {"start": start, "end": end}).one(), strict=True))
        for start, end in pairwise(edges)
    ]
    totals = {state: sum(ended[state] for ended in counts) for state in ENDINGS}
    # The state is checked here, since a condition on it would draw SQLite to the wrong index.
    timed = select(JobRow.finished_at, JobRow.queued_at, JobRow.state).where(
        _ENDED_WITHIN, JobRow.id % (1 + sum(totals.values()) // MAX_TIMED) == 0
    )
    times: list[list[float]] = [[] for _ in counts]
    for finished, queued, state in tx.execute(timed, {"start": edges[0], "end": edges[-1]}):
        if state is JobState.DONE and finished and queued:
            times[bisect_right(edges, finished) - 1].append(finished - queued)
    return Activity(
        span,
        _period(edges[0], totals, [seconds for some in times for seconds in some]),
        [_period(*parts) for parts in zip(edges[:-1], counts, times, strict=True)],
    )


def _period(start: float, ended: dict[JobState, int], times_s: list[float]) -> Period:
    if not times_s:
        return Period(start, ended, None, None)
    ordered = sorted(times_s)
    return Period(start, ended, ordered[len(ordered) // 2], ordered[int(len(ordered) * 0.95)])
