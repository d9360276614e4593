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


def _margins(*factors: float) -> Margins:
    volume, long_axis, short_axis, across_slices = (Margin(1 / one, one) for one in factors)
    return Margins(
        volume=volume, long_axis=long_axis, short_axis=short_axis, across_slices=across_slices
    )


# The studies `growing` and `growing_ct` fit these, and check them on patients left out.
MR_ONE_PLANE = _margins(1.52, 1.12, 1.25, 1.31)
MR_TWO_PLANES = _margins(1.32, 1.12, 1.22, 1.23)
CT_ONE_PLANE = _margins(1.74, 1.19, 1.31, 1.57)
CT_TWO_PLANES = _margins(1.51, 1.19, 1.31, 1.23)
