"""Short names for NumPy array types, one meaning each."""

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
