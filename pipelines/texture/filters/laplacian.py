"""The Laplacian of Gaussian, by ITK's recursive filter."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipelines.arrays import Floats, Values
from pipelines.compiled import kernel
from pipelines.imaging.processing.separable import on_lines
from pipelines.texture.filters.boxes import Box, around

# Deriche's fit of two damped waves to the Gaussian and its second derivative, as ITK sets it.
# Each wave is Re(amplitude * exp(exponent * distance / sigma)).
_EXPONENTS = np.array([-1.3932 + 0.6681j, -1.3732 + 2.0787j])
_GAUSSIAN = np.array([1.3530 - 1.8151j, -0.3531 - 0.0902j])
_SECOND_DERIVATIVE = np.array([-1.3563 - 5.2318j, 0.3446 + 2.2355j])
_LANES = 64
_REACH = 16
"""In σ. The waves have then died away to well under single precision."""


def laplacian_of_gaussian(
    image: NDArray[Any], spacing_mm: tuple[float, ...], sigma_mm: float, box: Box
) -> Values:
    """The part within `box` of the scale-normalised Laplacian; edge values extend outwards.

    The passes come in ITK's order and round to single precision as its do, so that the same
    voxels fall on the same side of a bin's edge.
    """
    image, box = around(image, box, [math.ceil(_REACH * sigma_mm / step) for step in spacing_mm])
    total = np.zeros(image[box].shape, dtype=np.float32)
    for derived in (2, 1, 0):
        part: NDArray[Any] = image
        for axis in (derived, *(other for other in (2, 1, 0) if other != derived)):
            taps = _recursion(sigma_mm, spacing_mm[axis], second_derivative=axis == derived)
            part = _filter_recursively(part, axis, taps, box[axis])
        total += part * np.float64(1 / spacing_mm[derived] ** 2)
    return total


@lru_cache(maxsize=64)
def _recursion(sigma_mm: float, spacing_mm: float, *, second_derivative: bool) -> Floats:
    """Rows of taps at distances 0 to 4: on the input behind, the input ahead, and the output."""
    poles = np.exp(_EXPONENTS * spacing_mm / sigma_mm)
    distance = np.arange(5 + int(40 * sigma_mm / spacing_mm))
    waves = poles[:, None] ** distance
    both_sides = np.where(distance, 2, 1)
    response = (_GAUSSIAN[:, None] * waves).real.sum(axis=0)
    response /= (response * both_sides).sum()
    if second_derivative:
        curvature = (_SECOND_DERIVATIVE[:, None] * waves).real.sum(axis=0)
        response = curvature - response * (curvature * both_sides).sum()
        response *= sigma_mm**2 / (response * distance**2).sum()
    feedback = np.poly(np.concatenate([poles, poles.conj()])).real
    behind, ahead = (np.convolve(response[first:5], feedback)[:4] for first in (0, 1))
    return np.array([[*behind, 0], [0, *ahead], feedback])


def _filter_recursively(block: NDArray[Any], axis: int, taps: Floats, kept: slice) -> NDArray[Any]:
    def work(lines: NDArray[Any]) -> Values:
        filtered = np.empty((kept.stop - kept.start, lines.shape[1]), dtype=np.float32)
        scratch = np.zeros((4, (len(lines) + 4) * _LANES))
        _recurse(lines, taps, kept.start, filtered, scratch)
        return filtered

    return on_lines(work, block, axis)


@kernel
def _recurse(
    lines: NDArray[Any], taps: Floats, first: int, filtered: Values, scratch: Floats
) -> None:
    """Filter a tile of columns at a time: once as it is, and once upside down."""
    length, last = len(lines), first + len(filtered)
    upright, inverted, forward, backward = scratch[0], scratch[1], scratch[2], scratch[3]
    for start in range(0, lines.shape[1], _LANES):
        # Unsigned indices spare Numba its test for negative ones, which would stop vectorising.
        left, lanes = np.uint64(start), np.uint64(min(_LANES, lines.shape[1] - start))
        for row in range(length):
            down, up = np.uint64((4 + row) * _LANES), np.uint64((3 + length - row) * _LANES)
            for lane in range(lanes):
                upright[down + lane] = inverted[up + lane] = lines[row, left + lane]
        _sweep(upright, taps[0], taps[2], last, forward)
        _sweep(inverted, taps[1], taps[2], length - first, backward)
        for row in range(first, last):
            down, up = np.uint64((4 + row) * _LANES), np.uint64((3 + length - row) * _LANES)
            for lane in range(lanes):
                filtered[row - first, left + lane] = forward[down + lane] + backward[up + lane]


@kernel
def _sweep(x: Floats, feed: Floats, back: Floats, rows: int, y: Floats) -> None:
    """The first four rows of `x` and `y` are set as if the edge had gone on for ever."""
    a0, a1, a2, a3, a4 = feed[0], feed[1], feed[2], feed[3], feed[4]
    b1, b2, b3, b4 = back[1], back[2], back[3], back[4]
    steady = (a0 + a1 + a2 + a3 + a4) / (1 + b1 + b2 + b3 + b4)
    for at in range(4 * _LANES):
        x[at] = x[4 * _LANES + at % _LANES]
        y[at] = steady * x[at]
    for at4 in range(rows * _LANES):
        at3, at2, at1, at = at4 + _LANES, at4 + 2 * _LANES, at4 + 3 * _LANES, at4 + 4 * _LANES
        fed = a0 * x[at] + a1 * x[at1] + a2 * x[at2] + a3 * x[at3] + a4 * x[at4]
        y[at] = fed - (b1 * y[at1] + b2 * y[at2] + b3 * y[at3] + b4 * y[at4])
