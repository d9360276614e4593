"""Where the bars, lines and labels of a chart go. A template draws them as SVG."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from itertools import count

from node.admin.activity import Activity, Period, Span
from node.wording import duration

WIDTH, HEIGHT = 560, 170
LEFT, RIGHT, TOP, BOTTOM = 50, 556, 8, 148

_TIME_STEPS_S = (0.5, 1, 2, 5, 10, 20, 30, 120, 300, 600, 1200, 7200, 21_600, 172_800)


@dataclass(frozen=True)
class ChartShape:
    """A bar or a dot, in the chart's pixels."""

    kind: str
    x: float
    y: float
    height: float = 0


@dataclass
class Chart:
    """All that a template needs to draw one chart."""

    slot_width: float
    levels: list[tuple[float, str]]
    ticks: list[tuple[float, str]]
    slots: list[tuple[float, str]] = field(default_factory=list)
    """Each period's middle, and its figures in words."""
    bars: list[ChartShape] = field(default_factory=list)
    dots: list[ChartShape] = field(default_factory=list)
    lines: dict[str, str] = field(default_factory=dict)
    width: int = WIDTH
    height: int = HEIGHT
    box: tuple[int, ...] = (LEFT, RIGHT, TOP, BOTTOM)


def throughput_chart(activity: Activity) -> Chart:
    """Lay out stacked bars of the jobs that ended in each period."""
    highest = max(sum(period.ended.values()) for period in activity.periods)
    steps = (digit * 10**power for power in count() for digit in (1, 2, 3, 5))
    step = next(step for step in steps if 4 * step >= highest)
    chart = _frame(activity, step, lambda jobs: f"{jobs:,.0f}")
    for index, period in enumerate(activity.periods):
        x, below = _middle(chart, index), 0
        for state, jobs in period.ended.items():
            if jobs:
                top = _height(below + jobs, step)
                chart.bars.append(ChartShape(state, x, top, round(_height(below, step) - top, 1)))
                below += jobs
        figures = ", ".join(f"{jobs:,} {state}" for state, jobs in period.ended.items())
        chart.slots.append((x, f"{_when(period)}: {figures}"))
    return chart


def turnaround_chart(activity: Activity) -> Chart:
    """Lay out lines of each period's median and 95th percentile turnaround."""
    highest = max(period.slowest_5_percent_s or 0 for period in activity.periods)
    step = next((step for step in _TIME_STEPS_S if 4 * step >= highest), highest / 4)
    chart = _frame(activity, step, duration)
    paths, joined = {"slow": "", "median": ""}, False
    for index, period in enumerate(activity.periods):
        x, median, slow = _middle(chart, index), period.median_s, period.slowest_5_percent_s
        if median is None or slow is None:
            joined = False
            continue
        for kind, seconds in (("slow", slow), ("median", median)):
            chart.dots.append(ChartShape(kind, x, y := _height(seconds, step)))
            paths[kind] += f"{'L' if joined else 'M'}{x} {y}"
        joined = True
        figures = f"median {duration(median)}, 95% within {duration(slow)}"
        chart.slots.append((x, f"{_when(period)}: {figures}"))
    chart.lines = paths
    return chart


def _frame(activity: Activity, step: float, label: Callable[[float], str]) -> Chart:
    levels = [(_height(step * level, step), label(step * level)) for level in range(5)]
    chart = Chart(round((RIGHT - LEFT) / len(activity.periods), 2), levels, [])
    form = {Span.DAY: "%H:%M", Span.WEEK: "%a", Span.MONTH: "%d %b"}[activity.span]
    for index, period in enumerate(activity.periods):
        start = datetime.fromtimestamp(period.start)
        if start.hour == 0 if activity.span is Span.WEEK else index % 4 == 1:
            chart.ticks.append((_middle(chart, index), f"{start:{form}}"))
    return chart


def _middle(chart: Chart, index: int) -> float:
    return round(LEFT + (index + 0.5) * chart.slot_width, 1)


def _height(value: float, step: float) -> float:
    return round(BOTTOM - (BOTTOM - TOP) * value / (4 * step), 1)


def _when(period: Period) -> str:
    return f"From {datetime.fromtimestamp(period.start):%d %b %H:%M}"
