"""Shapes, shading and noise from which phantoms are painted. Positions are LPS in mm."""

from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from pipelines.arrays import Floats, Values
from pipelines.imaging.grid import Grid


def positions_mm(grid: Grid) -> Values:
    """Returns the x, y and z of every voxel, as (3, slices, rows, columns)."""
    origins, down, along = (
        np.asarray(vectors, np.float32).T.reshape(3, -1, 1, 1)
        for vectors in (grid.origins_mm, grid.row_step_mm, grid.column_step_mm)
    )
    rows, columns = (np.arange(size, dtype=np.float32) for size in (grid.rows, grid.columns))
    return np.asarray(origins + down * rows[:, None] + along * columns)


def ellipsoid(
    grid: Grid, centre_mm: ArrayLike, radii_mm: ArrayLike, *, axes: ArrayLike | None = None
) -> Values:
    """The share of each voxel that lies inside, so edges show partial volume.

    `radii_mm` is one number or three, along x, y and z or along the rows of the rotation `axes`.
    """
    centre, radii = np.asarray(centre_mm, float), np.broadcast_to(radii_mm, 3).astype(float)
    rotation = np.eye(3) if axes is None else np.asarray(axes, float)
    corners = grid.to_index(
        centre + (np.array(list(product((-1, 1), repeat=3))) * radii) @ rotation
    )
    starts = np.clip(np.floor(corners.min(axis=0)) - 1, 0, grid.shape).astype(int)
    stops = np.clip(np.ceil(corners.max(axis=0)) + 2, 0, grid.shape).astype(int)
    box = tuple(map(slice, starts, stops))
    share = np.zeros(grid.shape, np.float32)
    if not share[box].size:
        return share
    to_sphere = (rotation / radii[:, None]).astype(np.float32)
    offsets = positions_mm(grid.cropped(box)) - centre.astype(np.float32).reshape(3, 1, 1, 1)
    points = np.tensordot(to_sphere, offsets, 1)
    reach = np.maximum(np.sqrt(np.square(points).sum(axis=0)), 1e-6)
    # How far `reach` changes across one voxel sets the width of the edge.
    steps = np.stack([grid.normal * grid.spacing_mm[0], grid.row_step_mm, grid.column_step_mm])
    changes = np.tensordot((steps @ to_sphere.T).astype(np.float32), points / reach, 1)
    width = np.maximum(np.sqrt(np.square(changes).sum(axis=0)), 1e-6)
    share[box] = np.clip(0.5 + (1 - reach) / width, 0, 1)
    return share


def paint(values: Values, share: Values, value: float | Values) -> None:
    """Lay a tissue over `values`, in place, in proportion to `share`."""
    values += share * (value - values)


def smooth_noise(grid: Grid, scale_mm: float, random: np.random.Generator) -> Values:
    """A field of mean 0 and standard deviation about 1 that varies over `scale_mm`."""
    blurs = [
        _blur(size, scale_mm / mm) for size, mm in zip(grid.shape, grid.spacing_mm, strict=True)
    ]
    field = random.standard_normal([blur.shape[1] for blur in blurs], dtype=np.float32)
    for blur in blurs:
        field = np.tensordot(field, blur.astype(np.float32), (0, 1))
    return field


def _blur(size: int, scale: float) -> Floats:
    """Weights from evenly spaced knots to voxels, scaled to keep the variance."""
    knots = np.arange(-2 * scale, size + 2 * scale, max(scale, 1))
    weights = np.exp(-0.5 * np.square((np.arange(size)[:, None] - knots) / max(scale, 0.3)))
    return np.asarray(weights / np.linalg.norm(weights, axis=1, keepdims=True))


def bias_field(grid: Grid, random: np.random.Generator, *, strength: float = 0.2) -> Values:
    """A coil's shading: a smooth gain within a factor of about 1 ± `strength`."""
    extent_mm = max(size * mm for size, mm in zip(grid.shape, grid.spacing_mm, strict=True))
    field = smooth_noise(grid, extent_mm / 3, random)
    field -= field.mean()
    field *= strength / max(np.abs(field).max(), 1e-6)
    return np.exp(field)


def with_rician_noise(values: Values, sigma: float, random: np.random.Generator) -> Values:
    """The magnitude of a signal with noise of `sigma` in each of its two channels."""
    real, imaginary = np.float32(sigma) * random.standard_normal((2, *values.shape), np.float32)
    return np.asarray(np.sqrt(np.square(values + real) + np.square(imaginary)), np.float32)
