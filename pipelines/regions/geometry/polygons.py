"""Plane geometry. Points are (row, column), and whole numbers are pixel centres."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from pipelines.arrays import Flags, Floats
from pipelines.errors import InputError

MAX_CROSSINGS = 2_000_000
"""Of one contour with the image's rows. A body outline has about a thousand."""

_ON_CENTRE = 0.02
_NESTED_SHARE = 0.95


def fill_polygon(points: Floats, shape: Sequence[int]) -> tuple[Flags, tuple[int, int]]:
    """The pixels of an image whose centres lie inside, as a box and the index of its corner.

    By the even-odd rule, so a keyhole contour leaves its hole empty.
    """
    low = np.clip(np.ceil(points.min(axis=0)), 0, shape).astype(int)
    high = np.clip(np.ceil(points.max(axis=0)), low, shape).astype(int)
    rows, columns = high - low
    start = points - low
    end = np.roll(start, -1, axis=0)
    spans = np.clip(np.ceil(np.sort([start[:, 0], end[:, 0]], axis=0)), 0, rows).astype(int)
    edge, step = _count_through(spans[1] - spans[0])
    row = spans[0, edge] + step
    share = (row - start[edge, 0]) / (end[edge, 0] - start[edge, 0])
    crossing = start[edge, 1] + share * (end[edge, 1] - start[edge, 1])
    toggles = np.zeros((rows, columns + 1), dtype=bool)
    np.logical_xor.at(toggles, (row, np.clip(np.ceil(crossing), 0, columns).astype(int)), True)
    return np.logical_xor.accumulate(toggles, axis=1)[:, :-1], (int(low[0]), int(low[1]))


def fill_contours(contours: Sequence[Floats], shape: Sequence[int], *, xor: bool) -> Flags:
    """Fills one slice of a structure. A contour inside another is a hole; ones that overlap unite.

    With `xor` (CLOSEDPLANAR_XOR, PS3.3 C.8.8.6.3) every overlap is a hole.
    """
    image = np.zeros(shape, dtype=bool)
    distinct = {np.unique(points @ (1, 1j)).tobytes(): points for points in contours}.values()
    for points in sorted(distinct, key=lambda points: -np.ptp(points, axis=0).sum()):
        pixels, (row, column) = fill_polygon(points, shape)
        box = image[row : row + pixels.shape[0], column : column + pixels.shape[1]]
        if xor:
            box ^= pixels
        elif pixels.any():
            box[pixels] = box[pixels].mean() < _NESTED_SHARE
    # Writers that trace a mask with OpenCV, such as rt-utils, pass through its outermost pixels.
    if all(np.abs(points - np.round(points)).max() < _ON_CENTRE for points in distinct):
        for points in distinct:
            on_line = _pixels_on_edges(np.round(points).astype(int))
            image[tuple(on_line[((on_line >= 0) & (on_line < shape)).all(axis=1)].T)] = True
    return image


def farthest_pair(points: Floats) -> Floats:
    """The two points, of any dimension, that lie farthest apart."""
    centred = points - points.mean(axis=0)
    if len(points) > 256:
        # The ends of a diameter are extreme in some direction of the points' main plane.
        plane = np.linalg.eigh(centred.T @ centred)[1][:, -2:]
        angles = np.linspace(0, 2 * np.pi, 256, endpoint=False)
        directions = np.stack([np.cos(angles), np.sin(angles)], axis=1) @ plane.T
        extreme = np.unique([np.argmax(part @ centred.T, 1) for part in np.split(directions, 8)])
        points, centred = points[extreme], centred[extreme]
    squares = (centred**2).sum(axis=1)
    distances = squares[:, None] + squares - 2 * centred @ centred.T
    return points[list(np.unravel_index(np.argmax(distances), distances.shape))]


def _pixels_on_edges(vertices: NDArray[np.int64]) -> NDArray[np.int64]:
    edges = np.roll(vertices, -1, axis=0) - vertices
    counts = np.maximum(np.gcd(edges[:, 0], edges[:, 1]), 1)
    edge, step = _count_through(counts)
    return np.asarray(vertices[edge] + step[:, None] * (edges // counts[:, None])[edge])


def _count_through(counts: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Every pair (i, k) with k below counts[i]."""
    if counts.sum() > MAX_CROSSINGS:
        raise InputError(f"A contour crosses the image's rows more than {MAX_CROSSINGS:,} times")
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]
