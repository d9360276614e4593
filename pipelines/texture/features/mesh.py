"""The area and volume of the marching-cubes surface around a set of voxels."""

from collections.abc import Iterator
from functools import cache
from itertools import pairwise, product

import numpy as np
from numpy.typing import NDArray

from pipelines.arrays import Flags, Floats

Point = tuple[int, ...]
"""In a cube of side 2, so that the middles of its edges are whole numbers."""
Triangle = tuple[Point, Point, Point]

_CORNERS = list(product((0, 2), repeat=3))
# A face with two opposite corners inside can be cut in two ways. PyRadiomics cuts off the corners
# that differ from this one.
_PIVOT = (2, 2, 0)


def mesh_area_and_volume(padded: Flags, spacing_mm: Floats) -> tuple[float, float]:
    """Measures the mesh in mm² and mm³. The array must have an empty margin of one voxel."""
    cases: NDArray[np.integer] = padded.view(np.uint8)
    cases = cases[:, :, :-1] | cases[:, :, 1:] << 1
    cases = cases[:, :-1] | cases[:, 1:] << 2
    cases = cases[:-1] | cases[1:] << 4
    cut = np.flatnonzero((cases != 0) & (cases != 255))
    kinds = cases.ravel()[cut]
    counts = np.bincount(kinds)
    places = [np.bincount(kinds, index) for index in np.unravel_index(cut, cases.shape)]

    # Cubes of one case differ only in where they lie, so each case's triangles are summed once.
    patches = [_patch(case) for case in np.flatnonzero(counts).tolist()]
    owner = np.repeat(np.flatnonzero(counts), [len(patch) for patch in patches])
    first, second, third = (np.concatenate(patches) * spacing_mm / 2).swapaxes(0, 1)
    normals = np.cross(second - first, third - first)
    apexes = first * counts[owner, None] + np.transpose(places)[owner] * spacing_mm
    area = (np.linalg.norm(normals, axis=1) * counts[owner]).sum() / 2
    return float(area), float((apexes * normals).sum() / 6)


@cache
def _patch(case: int) -> NDArray[np.int64]:
    """(triangles, 3, 3), facing outwards, for the cube whose inside corners are `case`'s bits."""
    inside = {corner for bit, corner in enumerate(_CORNERS) if case >> bit & 1}
    if _PIVOT in inside:
        return _patch(255 - case)[:, ::-1]
    return np.array([triangle for loop in _loops(inside) for triangle in _span(loop)])


def _span(loop: list[Point]) -> list[Triangle]:
    """The triangles that the classic table of marching cubes puts across a loop."""
    if len(loop) < 7:
        return max(_triangulations(loop), key=_area)
    edge_axes = [point.index(1) for point in loop]
    hub = next(at for at, axis in enumerate(edge_axes) if edge_axes.count(axis) == 1)
    return [(loop[hub], *rim) for rim in pairwise(loop[hub + 1 :] + loop[:hub])]


def _loops(inside: set[Point]) -> Iterator[list[Point]]:
    """The closed lines along which the surface meets the cube's faces."""
    following: dict[Point, Point] = {}
    for axis, side in product(range(3), (0, 2)):
        square = [(side, 0, 0), (side, 2, 0), (side, 2, 2), (side, 0, 2)][:: side - 1]
        ring = [corner[-axis:] + corner[:-axis] for corner in square] * 2
        crossings = [
            (tuple((a + b) // 2 for a, b in zip(start, end, strict=True)), end in inside)
            for start, end in pairwise(ring)
            if (start in inside) != (end in inside)
        ]
        following |= {
            entry: way_out for (entry, enters), (way_out, _) in pairwise(crossings) if enters
        }
    while following:
        loop = [min(following)]
        while (point := following.pop(loop[-1])) != loop[0]:
            loop.append(point)
        yield loop


def _triangulations(loop: list[Point]) -> Iterator[list[Triangle]]:
    if len(loop) < 3:
        yield []
    for apex in range(1, len(loop) - 1):
        for left, right in product(_triangulations(loop[: apex + 1]), _triangulations(loop[apex:])):
            yield [*left, (loop[0], loop[apex], loop[-1]), *right]


def _area(triangles: list[Triangle]) -> float:
    """Proportional to the area, by Lagrange's identity, and rounded so that ties are exact."""
    area = 0.0
    for a, b, c in triangles:
        sides = [(q - p, r - p) for p, q, r in zip(a, b, c, strict=True)]
        uu, vv, uv = (sum(s[i] * s[j] for s in sides) for i, j in [(0, 0), (1, 1), (0, 1)])
        area += (uu * vv - uv * uv) ** 0.5
    return round(area, 9)
