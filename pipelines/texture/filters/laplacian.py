"""The Laplacian of Gaussian, by ITK's recursive filter."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipelines.arrays import Floats, Indices, Values
from pipelines.compiled import kernel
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
    taps = np.array(
        [[_recursion(sigma_mm, step, order) for order in (0, 2)] for step in spacing_mm]
    )
    spans = np.array([(part.start, part.stop) for part in box])
    return _laplacian(np.require(image, float, ["C", "W"]), taps, 1 / np.square(spacing_mm), spans)


@lru_cache(maxsize=64)
def _recursion(sigma_mm: float, spacing_mm: float, derivative: int) -> Floats:
    """Rows of four taps: on the input here and behind, on the input ahead, and on the output."""
    poles = np.exp(_EXPONENTS * spacing_mm / sigma_mm)
    distance = np.arange(5 + int(40 * sigma_mm / spacing_mm))
    waves = poles[:, None] ** distance
    both_sides = np.where(distance, 2, 1)
    response = (_GAUSSIAN[:, None] * waves).real.sum(axis=0)
    response /= (response * both_sides).sum()
    if derivative:
        curvature = (_SECOND_DERIVATIVE[:, None] * waves).real.sum(axis=0)
        response = curvature - response * (curvature * both_sides).sum()
        response *= sigma_mm**2 / (response * distance**2).sum()
    feedback = np.poly(np.concatenate([poles, poles.conj()])).real
    behind, ahead = (np.convolve(response[first:5], feedback)[:4] for first in (0, 1))
    return np.array([behind, ahead, feedback[1:]])


@kernel
def _laplacian(image: Floats, taps: Floats, weights: Floats, spans: Indices) -> Values:
    """`taps` holds each axis' Gaussian and then its second derivative."""
    total = np.zeros(np.prod(spans[:, 1] - spans[:, 0]), np.float32)
    for derived, second, third in ((2, 1, 0), (1, 2, 0), (0, 2, 1)):
        part = _filter_along(image, derived, taps[derived, 1], spans[derived])
        part = _filter_along(part, second, taps[second, 0], spans[second])
        part = _filter_along(part, third, taps[third, 0], spans[third])
        flat = part.reshape(-1)
        for voxel in range(len(total)):
            total[voxel] += flat[voxel] * weights[derived]
    return total.reshape(part.shape)


@kernel
def _filter_along(block: NDArray[Any], axis: int, taps: Floats, kept: Indices) -> Values:
    """Filter a tile of lines at a time: from the first voxel on, and from the last voxel back."""
    first, last = kept
    sizes = np.array(block.shape)
    length, stride = sizes[axis], np.prod(sizes[axis + 1 :])
    sizes[axis] = last - first
    filtered = np.empty((sizes[0], sizes[1], sizes[2]), np.float32)
    source, target, lines = block.reshape(-1), filtered.reshape(-1), block.size // length
    # Unsigned indices spare Numba its test for negative ones.
    reads, writes = np.empty(_LANES, np.uint64), np.empty(_LANES, np.uint64)
    # Four rows beyond each end stand for an edge that goes on for ever.
    x, forward = np.empty((length + 8, _LANES)), np.empty((length + 8, _LANES))
    backward = np.empty((length + 8, _LANES))
    for start in range(0, lines, _LANES):
        for lane in range(_LANES):
            outer, inner = divmod(min(start + lane, lines - 1), stride)
            reads[lane] = outer * length * stride + inner
            writes[lane] = outer * (last - first) * stride + inner
        for row in range(length + 8):
            along = np.uint64(min(max(row - 4, 0), length - 1) * stride)
            for lane in range(_LANES):
                x[row, lane] = source[reads[lane] + along]
        _sweep(x, taps[0], taps[2], 4, 4 + last, 1, forward)
        _sweep(x, taps[1], taps[2], 3 + length, 3 + first, -1, backward)
        for row in range(first, last):
            along = np.uint64((row - first) * stride)
            for lane in range(_LANES):
                target[writes[lane] + along] = forward[4 + row, lane] + backward[4 + row, lane]
    return filtered


@kernel
def _sweep(
    x: Floats, feed: Floats, back: Floats, start: int, stop: int, way: int, y: Floats
) -> None:
    a0, a1, a2, a3 = feed[0], feed[1], feed[2], feed[3]
    b1, b2, b3, b4 = back[0], back[1], back[2], back[3]
    steady = (a0 + a1 + a2 + a3) / (1 + b1 + b2 + b3 + b4)
    for behind in range(1, 5):
        for lane in range(_LANES):
            y[start - behind * way, lane] = steady * x[start, lane]
    for row in range(start, stop, way):
        # The way back leaves out the row's own value, which the way forward has counted.
        own = row + (way < 0)
        x0, x1, x2, x3 = x[own], x[own - way], x[own - 2 * way], x[own - 3 * way]
        y1, y2, y3, y4 = y[row - way], y[row - 2 * way], y[row - 3 * way], y[row - 4 * way]
        y0 = y[row]
        for lane in range(_LANES):
            fed = a0 * x0[lane] + a1 * x1[lane] + a2 * x2[lane] + a3 * x3[lane]
            y0[lane] = fed - (b1 * y1[lane] + b2 * y2[lane] + b3 * y3[lane] + b4 * y4[lane])
