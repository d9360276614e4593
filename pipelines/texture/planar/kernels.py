"""Grey-level differences, Laws' energy and the Hurst exponent, over a region of any shape.

Only pairs, windows and blocks that lie wholly in the region count. With fewer than
`MIN_SAMPLES` of them a feature is NaN.
"""

import math

import numpy as np
from numpy.typing import NDArray

from pipelines.arrays import Flags, Floats
from pipelines.compiled import kernel
from pipelines.texture.features.discretisation import FlatIndices

MIN_SAMPLES = 8
OUTSIDE = -256
"""Further from every grey level than any two are from each other."""

LAWS_VECTORS = {
    "L5": (1.0, 4.0, 6.0, 4.0, 1.0),
    "E5": (-1.0, -2.0, 0.0, 2.0, 1.0),
    "S5": (-1.0, 0.0, 2.0, 0.0, -1.0),
    "R5": (1.0, -4.0, 6.0, -4.0, 1.0),
    "W5": (-1.0, 2.0, 0.0, -2.0, 1.0),
}


@kernel
def difference_features(
    greys: NDArray[np.int16], pixels: FlatIndices, steps: NDArray[np.int64], table: Floats
) -> None:
    """Fills `table` with the grey-level difference statistics.

    For each step, the contrast, mean, entropy, inverse difference moment and angular second
    moment of its pairs' absolute differences. `greys` is flat, and `OUTSIDE` beyond the region.
    """
    levels = greys.max() + 1
    counts = np.empty(levels - OUTSIDE, np.uint32)
    for row in range(len(steps)):
        counts[:] = 0
        step = steps[row]
        for pixel in pixels:
            counts[np.uint64(abs(greys[pixel] - greys[np.uint64(pixel + step)]))] += np.uint32(1)
        pairs = counts[:levels].sum()
        if pairs < MIN_SAMPLES:
            continue
        table[row] = 0
        for apart in range(levels):
            share = counts[apart] / pairs
            if share > 0:
                table[row, 0] += share * apart * apart
                table[row, 1] += share * apart
                table[row, 2] -= share * math.log2(share)
                table[row, 3] += share / (1 + apart * apart)
                table[row, 4] += share * share


@kernel
def laws_energies(
    image: Floats, inside: Flags, masks: Floats, highest: float, bin_width: float, table: Floats
) -> None:
    """Fills `table` with Laws' texture energies.

    For each (down, along) pair of vectors in `masks`, a row of `table`: the response's mean
    magnitude and mean square, and the entropy of its magnitude in bins of `bin_width`.

    Masks are scaled to unit norm, so that each answers white noise alike. Values lie between
    0 and `highest`.
    """
    rows, columns = image.shape[0] - 4, image.shape[1] - 4
    if rows < 1 or columns < 1:
        return
    whole = _whole_windows(inside)
    count = whole.sum()
    if count < MIN_SAMPLES:
        return
    # A unit-norm mask of 25 weights answers with at most five times the largest value.
    bins = np.empty(int(5 * highest / bin_width) + 3, np.uint32)
    line, response, places = np.empty(columns + 4), np.empty(columns), np.empty(columns, np.uint32)
    for mask in range(len(masks)):
        down, along = masks[mask, 0], masks[mask, 1]
        scale = 1 / math.sqrt((down * down).sum() * (along * along).sum())
        bins[:] = 0
        absolute = square = entropy = 0.0
        for row in range(rows):
            _filter(
                image[row],
                image[row + 1],
                image[row + 2],
                image[row + 3],
                image[row + 4],
                down,
                line,
            )
            _filter(line[0:], line[1:], line[2:], line[3:], line[4:], along, response)
            counted = whole[row]
            for at in range(columns):
                magnitude = abs(response[at]) * scale * counted[at]
                absolute += magnitude
                square += magnitude * magnitude
                places[at] = np.int32(magnitude * (1 / bin_width) + 0.5)
            for at in range(columns):
                if counted[at]:
                    bins[places[at]] += np.uint32(1)
        for in_bin in bins:
            if in_bin:
                entropy -= in_bin / count * math.log2(in_bin / count)
        table[mask, 0], table[mask, 1], table[mask, 2] = absolute / count, square / count, entropy


@kernel
def _whole_windows(inside: Flags) -> Flags:
    """Which 5 x 5 windows lie in the region, by their first pixel."""
    tall = inside[:-4] & inside[1:-3] & inside[2:-2] & inside[3:-1] & inside[4:]
    whole = np.empty((len(tall), tall.shape[1] - 4), np.bool_)
    for row in range(len(tall)):
        run = 0
        for at in range(tall.shape[1]):
            run = run + 1 if tall[row, at] else 0
            if at >= 4:
                whole[row, at - 4] = run >= 5
    return whole


@kernel
def _filter(
    a: Floats, b: Floats, c: Floats, d: Floats, e: Floats, taps: Floats, sums: Floats
) -> None:
    wa, wb, wc, wd, we = taps[0], taps[1], taps[2], taps[3], taps[4]
    for at in range(len(sums)):
        sums[at] = wa * a[at] + wb * b[at] + wc * c[at] + wd * d[at] + we * e[at]


@kernel
def hurst_exponents(image: Floats, inside: Flags, exponents: Floats) -> None:
    """Fills `exponents` with the Hurst exponent at each resolution.

    The slope of log mean absolute difference on log distance, over 1 to 3 pixels along rows
    and columns; each further exponent is that of the means of 2 x 2 blocks. Dimension is 3 - H.
    """
    log_distances = np.log(np.arange(1.0, 4.0))
    centred = log_distances - log_distances.mean()
    for resolution in range(len(exponents)):
        slope = 0.0
        for distance in range(1, 4):
            down, down_pairs = _absolute_differences(image, inside, distance, 0)
            along, along_pairs = _absolute_differences(image, inside, 0, distance)
            if down_pairs + along_pairs < MIN_SAMPLES:
                return
            # The floor gives a flat region an exponent of 0, whatever rounding has left in it.
            difference = max((down + along) / (down_pairs + along_pairs), 1e-6)
            slope += centred[distance - 1] * math.log(difference)
        exponents[resolution] = slope / (centred * centred).sum()
        image, inside = _halved(image, inside)


@kernel
def _absolute_differences(
    image: Floats, inside: Flags, down: int, along: int
) -> tuple[float, float]:
    total = pairs = 0.0
    for row in range(image.shape[0] - down):
        here, there = image[row], image[row + down, along:]
        is_here, is_there = inside[row], inside[row + down, along:]
        for at in range(len(there)):
            both = 1.0 * (is_here[at] & is_there[at])
            total += both * abs(here[at] - there[at])
            pairs += both
    return total, pairs


@kernel
def _halved(image: Floats, inside: Flags) -> tuple[Floats, Flags]:
    shape = (image.shape[0] // 2, image.shape[1] // 2)
    means, whole = np.zeros(shape), np.ones(shape, np.bool_)
    for row in range(2 * shape[0]):
        for column in range(2 * shape[1]):
            means[row // 2, column // 2] += image[row, column] / 4
            whole[row // 2, column // 2] &= inside[row, column]
    return means, whole
