"""Counts and sentences for people to read."""

import math


def counted(count: int, one: str, many: str = "") -> str:
    """A count with its noun in the right number: "1 lesion", "2 lesions"."""
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def millilitres(volume_ml: float) -> str:
    """A volume in whole millilitres, or to two figures under ten."""
    return f"{volume_ml:.0f} mL" if volume_ml >= 10 else f"{volume_ml:.2g} mL"


def percent(probability: float) -> str:
    """Never 0% or 100%, which would read as certainty."""
    if not math.isfinite(probability):
        return "not estimated"
    if probability < 0.01:
        return "under 1%"
    return "over 99%" if probability > 0.99 else f"{probability:.0%}"


def rounded_within(value: float, interval: tuple[float, float]) -> tuple[float, float, float]:
    """An estimate and its interval's ends, without the digits that the interval leaves open.

    The step is the largest power of ten that fits three times into the interval. The ends are
    rounded outwards.
    """
    low, high = interval
    if high <= low:
        return value, low, high
    digits = -math.floor(math.log10((high - low) / 3))
    step = 10.0**-digits
    low, high = math.floor(low / step + 1e-9) * step, math.ceil(high / step - 1e-9) * step
    return round(value, digits), round(low, digits), round(high, digits)


def sentence(text: str) -> str:
    """The text with a closing full stop, which an error's message may lack."""
    return text if not text or text.endswith((".", "!", "?")) else f"{text}."
