"""Fixes a lesion's length across the slices by a second caliper, drawn in another plane."""

from dataclasses import replace

import numpy as np

from pipelines.arrays import Flags, Floats
from pipelines.imaging.grid import Grid
from pipelines.regions.marks import Mark, Shape

_STEEP = 0.6
"""The least share of a second caliper's length that must run across the slices."""
_BODY = 0.85
"""The share of a lesion's length that barely moves when it is lengthened."""


def spans(second: Mark, first: Mark, normal: Floats) -> bool:
    """Whether `second` runs through the lesion that `first` marks, across `first`'s slice."""
    if Shape.POINT in (first.shape, second.shape):
        return False
    ends = second.long_axis_mm
    low, high = (ends - first.centre_mm) @ normal
    if low * high >= 0 or abs(high - low) < _STEEP * second.length_mm:
        return False
    crossing = ends[0] + (ends[1] - ends[0]) * low / (low - high)
    return bool(np.linalg.norm(crossing - first.centre_mm) < 0.4 * first.length_mm)


def stretched(lattice: Grid, body: Flags, marked: int, second: Mark) -> Grid:
    """The lattice with its slices moved, so that `body` ends where the second caliper does.

    The marked slice stays, and the slices near it move least, being the best known.
    """
    normal, ends = lattice.normal, second.long_axis_mm
    depths_mm = (lattice.origins_mm - lattice.origins_mm[marked]) @ normal
    ends = ends[np.argsort(ends @ normal)]
    along = (ends[1] - ends[0]) / second.length_mm
    voxels = np.argwhere(body)
    points_mm, own_mm = lattice.to_patient(voxels), depths_mm[voxels[:, 0]]
    moved_mm = depths_mm.copy()
    for side, end in zip((-1, 1), ends, strict=True):
        farthest = (side * points_mm @ along).argmax()
        found_mm = max(side * own_mm[farthest], 0) + lattice.spacing_mm[0] / 2
        short_mm = side * (end - points_mm[farthest]) @ along / (along @ normal)
        wanted_mm = max(side * own_mm[farthest] + short_mm, found_mm / 4)
        knot, middle_mm = 0.5, min((found_mm + wanted_mm) / 4, 0.75 * wanted_mm)
        if wanted_mm > found_mm:  # An end that was missed is a narrow tip.
            knot, middle_mm = _BODY, _BODY * found_mm + (1 - _BODY) * _BODY * (wanted_mm - found_mm)
        half = side * depths_mm > 0
        far_mm = np.abs(depths_mm).max() + found_mm
        knots = [0, knot * found_mm, found_mm, found_mm + far_mm]
        places = [0, middle_mm, wanted_mm, wanted_mm + far_mm * min(wanted_mm / found_mm, 1)]
        moved_mm[half] = side * np.interp(side * depths_mm[half], knots, places)
    return replace(lattice, origins_mm=lattice.origins_mm + np.outer(moved_mm - depths_mm, normal))
