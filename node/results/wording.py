"""The sentences and numbers that the report and the key image must state alike."""

from __future__ import annotations

import math
from collections.abc import Iterator

from node.results.context import ResultContext
from pipelines.findings import Measurement, Origin, Probability, Region
from pipelines.wording import percent, rounded_within

PREFIX = "AI RESEARCH"
REFUSAL = "Not analysed"
WITHDRAWN = "WITHDRAWN"
RESEARCH_NOTICE = "Preliminary and unverified. For research use only; not a medical device."
PHANTOM_NOTICE = "This study is a synthetic phantom, not a patient."
SEMIAUTOMATIC_NOTICE = "The outline is semi-automatic and its volume an estimate."

_WHOLE_FROM_MM = 10
_MAX_DECIMALS = {"%": 1, "mm": 1, "[hnsf'U]": 1, "ml": 2, "{ratio}": 3, "{points}": 1}
_PRINTED_UNITS = {
    "1": "",
    "{ratio}": "",
    "mm2": "mm²",
    "mm3": "mm³",
    "mm2/s": "mm²/s",
    "um2/s": "µm²/s",
    "s/mm2": "s/mm²",
    "10-6.mm2/s": "×10⁻⁶ mm²/s",
}


def series_description(title: str, description: str, edition: int = 1) -> str:
    """Name a series. Lists show only the first letters, so a warning goes before the title."""
    prefix = PREFIX if edition == 1 else f"{PREFIX} rev {edition}"
    if description in (REFUSAL, WITHDRAWN):
        return f"{prefix} {description}: {title}"
    return f"{prefix} {title}: {description}"


def context_notes(context: ResultContext) -> Iterator[str]:
    """Give the notes that a study is a phantom, or that a result replaces another."""
    if context.study.is_phantom:
        yield PHANTOM_NOTICE
    if context.replaces:
        if made := context.replaced_created:
            which = f"of {made.astimezone():%Y-%m-%d %H:%M}"
        else:
            which = f"in series {context.replaces[0].series_uid}"
        yield f"This replaces the earlier result {which}; disregard that one."


def region_notes(region: Region) -> tuple[str, ...]:
    """Give a region's notes, led by a warning if its outline is semi-automatic."""
    said = any("semi-automatic" in note.lower() for note in region.notes)
    if region.origin is Origin.SEMIAUTOMATIC and region.mask is not None and not said:
        return (SEMIAUTOMATIC_NOTICE, *region.notes)
    return region.notes


def measurement_text(measurement: Measurement) -> str:
    """Write a measurement with its unit and interval, no more exactly than it is known."""
    value, unit = measurement.value, measurement.unit
    if not math.isfinite(value):
        return "not measured"
    number, interval = measurement_number(measurement), ""
    if measurement.interval:
        _, low, high = rounded_within(value, measurement.interval)
        interval = f" (90% interval {low:zg} to {high:zg})"
    printed = _PRINTED_UNITS.get(unit.value, unit.meaning)
    return (f"{number}%" if unit.value == "%" else f"{number}\u00a0{printed}".strip()) + interval


def measurement_number(measurement: Measurement) -> str:
    """Write a finite measurement's value alone. One too small to print begins with `<`."""
    value, unit = measurement.value, measurement.unit.value
    if measurement.interval:
        return f"{rounded_within(value, measurement.interval)[0]:zg}"
    if unit == "mm" and abs(value) >= _WHOLE_FROM_MM:
        return f"{value:.0f}"
    return _number(value, _MAX_DECIMALS.get(unit, 9))


def _number(value: float, most_decimals: int) -> str:
    """Three significant digits, or a whole number."""
    if value == round(value):
        return str(round(value))
    if 0 < value < 10**-most_decimals:
        return f"<{10**-most_decimals:.{most_decimals}f}"
    decimals = min(max(2 - math.floor(math.log10(abs(value))), 0), most_decimals)
    return f"{value:z.{decimals}f}"


def probability_text(probability: Probability) -> str:
    """Write a probability in percent, with its interval."""
    text = percent(probability.value)
    if probability.interval is None:
        return text
    low, high = map(percent, probability.interval)
    return f"{text} (95% interval {low} to {high})"
