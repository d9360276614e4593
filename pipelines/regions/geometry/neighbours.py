"""A voxel's neighbours within its slice. Slices are often too thick to count as neighbours."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

IN_PLANE = np.pad(ndimage.generate_binary_structure(2, 1)[None], ((1, 1), (0, 0), (0, 0)))
"""Joins a voxel to its four neighbours within the slice."""


def widened(flags: NDArray[np.bool_], size: tuple[int, ...]) -> NDArray[np.bool_]:
    """Dilated within each slice by a box of odd `size`, several times faster than SciPy does it."""
    for axis in (1, 2):
        for _ in range(size[axis] // 2):
            before, flags = flags.swapaxes(0, axis), flags.copy()
            after = flags.swapaxes(0, axis)
            after[1:] |= before[:-1]
            after[:-1] |= before[1:]
    return flags
