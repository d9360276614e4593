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


def _margins(*factors: Interval) -> Margins:
    volume, long_axis, short_axis, across_slices = (Margin(*pair) for pair in factors)
    return Margins(
        volume=volume, long_axis=long_axis, short_axis=short_axis, across_slices=across_slices
    )


# The studies `growing` and `growing_ct` fit these, and check them on patients left out.
MR_ONE_PLANE = _margins((0.65, 1.5), (0.8, 1.2), (0.75, 1.3), (0.6, 1.6))
MR_TWO_PLANES = _margins((0.65, 1.5), (0.8, 1.2), (0.75, 1.3), (0.6, 1.6))
CT_ONE_PLANE = _margins((0.63, 1.58), (0.92, 1.23), (0.8, 1.3), (0.61, 1.64))
CT_TWO_PLANES = _margins((0.66, 1.36), (0.92, 1.22), (0.8, 1.28), (0.91, 1.18))
