"""Statistics of a region's intensities, whatever their arrangement."""

import math

import numpy as np
from numpy.typing import NDArray

from pipelines.arrays import Floats
from pipelines.compiled import exact_kernel, kernel

_PERCENTILES = np.array([0.1, 0.25, 0.5, 0.75, 0.9])


def first_order_features(
    values: Floats, counts: NDArray[np.intp], *, voxel_mm3: float = 1.0, shift: float = 0.0
) -> dict[str, float]:
    """Computes the first-order features of a region's values.

    `counts` is the histogram with no empty bin; `shift` is added for the energies and RMS.
    """
    ordered = np.sort(values)
    percentiles, (mean, deviation, variance, third, fourth), robust = _summary(ordered)
    p10, p25, median, p75, p90 = percentiles.tolist()
    shares = counts / len(values)
    mean_square = variance + (mean + shift) ** 2
    return {
        "10Percentile": p10,
        "90Percentile": p90,
        "Energy": mean_square * len(values),
        "Entropy": float(-(shares * np.log2(shares)).sum()),
        "InterquartileRange": p75 - p25,
        "Kurtosis": fourth / variance**2 if variance else 0.0,
        "Maximum": float(ordered[-1]),
        "MeanAbsoluteDeviation": deviation,
        "Mean": mean,
        "Median": median,
        "Minimum": float(ordered[0]),
        "Range": float(ordered[-1] - ordered[0]),
        "RobustMeanAbsoluteDeviation": robust,
        "RootMeanSquared": math.sqrt(mean_square),
        "Skewness": third / variance**1.5 if variance else 0.0,
        "StandardDeviation": math.sqrt(variance),
        "TotalEnergy": mean_square * len(values) * voxel_mm3,
        "Uniformity": float((shares**2).sum()),
        "Variance": variance,
    }


@exact_kernel
def _summary(ordered: Floats) -> tuple[Floats, tuple[float, ...], float]:
    """The percentiles, the moments, and the mean deviation between the outer percentiles."""
    found = np.empty(len(_PERCENTILES))
    for at, share in enumerate(_PERCENTILES):
        place = share * (len(ordered) - 1)
        below, above = ordered[int(place)], ordered[math.ceil(place)]
        found[at] = below + (above - below) * (place % 1)
    first, end = np.searchsorted(ordered, found[0]), np.searchsorted(ordered, found[-1], "right")
    return found, moments(ordered), moments(ordered[first:end])[1] if first < end else 0.0


@kernel
def moments(ordered: Floats) -> tuple[float, float, float, float, float]:
    """The mean, the mean absolute deviation, and the second to fourth central moments."""
    count = len(ordered)
    if ordered[0] == ordered[-1]:
        return ordered[0], 0.0, 0.0, 0.0, 0.0
    total = absolute = second = third = fourth = 0.0
    for index in range(count):
        total += ordered[index]
    mean = total / count
    for index in range(count):
        away = ordered[index] - mean
        square = away * away
        absolute += abs(away)
        second += square
        third += square * away
        fourth += square * square
    return mean, absolute / count, second / count, third / count, fourth / count
