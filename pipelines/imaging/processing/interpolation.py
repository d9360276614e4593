"""Trilinear interpolation, and the two loops that say where: for resampling and for warping."""

import numpy as np
from numpy.typing import NDArray

from pipelines.arrays import Floats, Values
from pipelines.compiled import kernel


@kernel
def sample_slices(
    values: Values,
    knots: Floats,
    origins: Floats,
    steps: Floats,
    nearest: bool,
    outside: float,
    out: Values,
) -> None:
    """Fills the even slices that begin at `origins` from any that begin at `knots`.

    Places and `steps` are in depth along the source's normal, its rows and its columns.
    """
    slices, rows, columns = values.shape
    below = 0
    for k in range(out.shape[0]):
        for j in range(out.shape[1]):
            start_z = origins[k, 0] + j * steps[0, 0]
            start_y = origins[k, 1] + j * steps[0, 1]
            start_x = origins[k, 2] + j * steps[0, 2]
            low, high = np.inf, -np.inf
            per_mm = low_y = low_x = drift_y = drift_x = 0.0
            for i in range(out.shape[2]):
                depth = start_z + i * steps[1, 0]
                if not low <= depth <= high:
                    while below > 0 and depth < knots[below, 0]:
                        below -= 1
                    while below < len(knots) - 2 and depth > knots[below + 1, 0]:
                        below += 1
                    low, high = knots[below, 0], knots[below + 1, 0]
                    low_y, low_x = knots[below, 1], knots[below, 2]
                    drift_y, drift_x = knots[below + 1, 1] - low_y, knots[below + 1, 2] - low_x
                    per_mm = 1 / (high - low)
                along = (depth - low) * per_mm
                z = below + along
                y = start_y + i * steps[1, 1] - low_y - along * drift_y
                x = start_x + i * steps[1, 2] - low_x - along * drift_x
                if not _beyond(values.shape, z, y, x) <= 0.5:
                    out[k, j, i] = outside
                elif nearest:
                    z, y, x = min(z, slices - 1), min(y, rows - 1), min(x, columns - 1)
                    out[k, j, i] = values[int(z + 0.5), int(y + 0.5), int(x + 0.5)]
                else:
                    out[k, j, i] = _trilinear(values, z, y, x)


@kernel
def sample_warped(
    values: Values,
    matrix: Floats,
    nodes: Floats,
    block: NDArray[np.int64],
    reach: float,
    out: Values,
) -> None:
    """Fills `out` from the indices that `matrix` gives, each moved by the field at `nodes`."""
    line = np.empty((nodes.shape[2], 3))
    across = [_neighbours((x + 0.5) / block[2] - 0.5, len(line)) for x in range(out.shape[2])]
    for z in range(out.shape[0]):
        z0, z1, tz = _neighbours((z + 0.5) / block[0] - 0.5, nodes.shape[0])
        for y in range(out.shape[1]):
            y0, y1, ty = _neighbours((y + 0.5) / block[1] - 0.5, nodes.shape[1])
            for n in range(len(line)):
                for a in range(3):
                    near = (1 - ty) * nodes[z0, y0, n, a] + ty * nodes[z0, y1, n, a]
                    far = (1 - ty) * nodes[z1, y0, n, a] + ty * nodes[z1, y1, n, a]
                    start = matrix[a, 0] * z + matrix[a, 1] * y + matrix[a, 3]
                    line[n, a] = start + near + tz * (far - near)
            for x in range(out.shape[2]):
                x0, x1, tx = across[x]
                k = matrix[0, 2] * x + line[x0, 0] + tx * (line[x1, 0] - line[x0, 0])
                j = matrix[1, 2] * x + line[x0, 1] + tx * (line[x1, 1] - line[x0, 1])
                i = matrix[2, 2] * x + line[x0, 2] + tx * (line[x1, 2] - line[x0, 2])
                covered = _beyond(values.shape, k, j, i) <= reach
                out[z, y, x] = _trilinear(values, k, j, i) if covered else np.nan


@kernel
def _beyond(shape: tuple[int, ...], z: float, y: float, x: float) -> float:
    """How many voxels an index lies past the outermost centres."""
    return max(-z, z + 1 - shape[0], -y, y + 1 - shape[1], -x, x + 1 - shape[2])


@kernel
def _trilinear(values: Values, z: float, y: float, x: float) -> float:
    z0, z1, dz = _neighbours(z, values.shape[0])
    y0, y1, dy = _neighbours(y, values.shape[1])
    x0, x1, dx = _neighbours(x, values.shape[2])
    a = values[z0, y0, x0] + dx * (values[z0, y0, x1] - values[z0, y0, x0])
    b = values[z0, y1, x0] + dx * (values[z0, y1, x1] - values[z0, y1, x0])
    c = values[z1, y0, x0] + dx * (values[z1, y0, x1] - values[z1, y0, x0])
    d = values[z1, y1, x0] + dx * (values[z1, y1, x1] - values[z1, y1, x0])
    near, far = a + dy * (b - a), c + dy * (d - c)
    return float(near + dz * (far - near))


@kernel
def _neighbours(at: float, size: int) -> tuple[np.uint64, np.uint64, float]:
    # Unsigned indices spare Numba its check for negative ones.
    at = min(max(at, 0.0), size - 1.0)
    low = int(at)
    return np.uint64(low), np.uint64(min(low + 1, size - 1)), at - low
