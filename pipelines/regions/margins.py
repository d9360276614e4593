"""How far the true sizes of a lesion may lie from those of the outline that was grown for it."""

from dataclasses import dataclass

Interval = tuple[float, float]


@dataclass(frozen=True)
class Margin:
    """The factors between which 90% of true sizes lie, as multiples of the grown size."""

    low: float
    high: float

    def around(self, size: float) -> Interval:
        """The 90% interval of a size that was measured on a grown outline."""
        return size * self.low, size * self.high


@dataclass(frozen=True, kw_only=True)
class Margins:
    """The margin of each size of a grown outline."""

    volume: Margin
    long_axis: Margin
    """The longest diameter within a slice."""
    short_axis: Margin
    """The width across that, in the same slice."""
    across_slices: Margin


ONE_PLANE = Margins(
    volume=Margin(0.6, 1.4),
    long_axis=Margin(0.85, 1.15),
    short_axis=Margin(0.75, 1.3),
    across_slices=Margin(0.6, 1.5),
)
