"""Linear maps that act on one axis at a time: interpolation, wavelets and spline fitting."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipelines.arrays import Floats, Indices
from pipelines.compiled import kernel

# The interpolating spline's weights shrink by this factor with each voxel: to 1e-12 at the reach.
_POLE = np.sqrt(3) - 2
SPLINE_REACH = 21
_TILE = 512


def cubic_bspline(distance: Floats) -> Floats:
    """The cubic B-spline's weight at a distance from its knot."""
    away = np.abs(distance)
    return np.asarray((np.maximum(2 - away, 0) ** 3 - 4 * np.maximum(1 - away, 0) ** 3) / 6)


def spline_weights(places: Floats, size: int) -> tuple[Floats, slice]:
    """A row of weights for each place, and the span of the axis that they weigh."""
    below = np.floor(places).astype(int)[:, None]
    knots, taps = np.arange(-1, 3), np.arange(1 - SPLINE_REACH, SPLINE_REACH + 1)
    prefilter = np.sqrt(3) * _POLE ** np.abs(knots[:, None] - taps)
    period = max(2 * (size - 1), 1)
    sources = below + taps
    if sources.min() < 0 or sources.max() >= size:
        sources %= period
        sources = np.minimum(sources, period - sources)
    first, last = sources.min(), sources.max()
    width = last - first + 1
    cells = sources + (np.arange(len(places))[:, None] * width - first)
    shares = cubic_bspline(places[:, None] - below - knots) @ prefilter
    weights = np.bincount(cells.ravel(), shares.ravel(), len(places) * width)
    return weights.astype(float, copy=False).reshape(-1, width), slice(first, last + 1)


def mix(weights: Floats, block: NDArray[Any], axis: int) -> Floats:
    """Multiply each line along `axis` by a matrix. Unlike BLAS, it skips the matrix's zeros."""
    # With the lines as the columns of a matrix, the kernel can vectorise.
    turned = np.ascontiguousarray(block.swapaxes(0, axis))
    lines = turned.reshape(len(turned), -1)
    mixed = np.zeros((len(weights), lines.shape[1]))
    _add_product(np.ascontiguousarray(weights), lines, np.empty(len(lines), np.intp), mixed)
    return mixed.reshape(len(mixed), *turned.shape[1:]).swapaxes(0, axis)


@kernel
def _add_product(weights: Floats, lines: NDArray[Any], taps: Indices, mixed: Floats) -> None:
    """`taps` is scratch space. Taking three at a time saves most of the loads and stores."""
    for start in range(0, lines.shape[1], _TILE):
        end = start + _TILE
        for row in range(weights.shape[0]):
            count = 0
            for tap in range(weights.shape[1]):
                taps[count] = tap
                count += weights[row, tap] != 0
            target = mixed[row, start:end]
            for at in range(0, count, 3):
                i, j, k = taps[at], taps[min(at + 1, count - 1)], taps[min(at + 2, count - 1)]
                a, b, c = weights[row, i], weights[row, j] * (j > i), weights[row, k] * (k > j)
                x, y, z = lines[i, start:end], lines[j, start:end], lines[k, start:end]
                for column in range(len(target)):
                    target[column] += a * x[column] + b * y[column] + c * z[column]
