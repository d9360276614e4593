"""Short names for NumPy array types, one meaning each, and what NumPy lacks for them."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
"""Coordinates, features and statistics."""

Values = NDArray[np.float32]
"""Image intensities, and anything else in single precision."""

Flags = NDArray[np.bool_]
"""Yes or no for each voxel, pixel or row."""

Labels = NDArray[np.int32]
"""A label map: the number of the component that each voxel belongs to."""

Indices = NDArray[np.intp]
"""Positions in something else: rows of a table, or classes by number."""

Pixels = NDArray[np.uint8]
"""An 8-bit picture."""


def row_ends(flags: Flags) -> Indices:
    """Returns the indices of each row's first and last set element, which span its convex hull."""
    rows = np.nonzero(flags.any(axis=-1))
    lines = flags[rows]
    ends = lines.argmax(axis=1), lines.shape[1] - 1 - lines[:, ::-1].argmax(axis=1)
    return np.concatenate([np.column_stack([*rows, end]) for end in ends])


def where(flags: Flags) -> Indices:
    """As `np.argwhere`, which is several times slower in more than one dimension."""
    return np.column_stack(np.unravel_index(np.flatnonzero(flags), flags.shape))
