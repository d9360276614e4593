"""Whether an outline runs on past the images, which its mask on their grid no longer shows."""

import numpy as np

from pipelines.imaging.grid import Grid
from pipelines.regions.geometry.planes import Planes


def reaches_outside(outline: Planes, grid: Grid) -> bool:
    """Whether the centre of any filled pixel lies in no voxel of `grid`."""
    steps_mm = np.stack([outline.row_step_mm, outline.column_step_mm])
    for plane in outline.planes:
        # The two ends of each row are enough to tell.
        if not len(rows := np.flatnonzero(plane.pixels.any(axis=1))):
            continue
        lines = plane.pixels[rows]
        ends = lines.argmax(axis=1), lines.shape[1] - 1 - lines[:, ::-1].argmax(axis=1)
        pixels = np.concatenate([np.column_stack([rows, end]) for end in ends]) + plane.corner
        indices = grid.to_index(plane.origin_mm + pixels @ steps_mm)
        if (indices < -0.51).any() or (indices > np.subtract(grid.shape, 0.49)).any():
            return True
    return False
