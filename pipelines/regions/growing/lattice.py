"""The box of samples in which a mark is grown, in units of the mark's length.

Its axes are across the slices, across the mark and along the mark, and the mark's centre is at
zero. So a cyst of 8 mm and a sarcoma of 20 cm look alike, and take the same time.
"""

import numpy as np

DEPTHS = (np.arange(64) - 32) / 24
"""Tumours in a limb are often twice as long as their widest slice."""
COARSE = (np.arange(48) - 23.5) / 30
"""The voxels within a slice."""
FINE = (np.arange(96) - 47.5) / 60
"""Where the image is sampled: 2 × 2 times for each voxel."""
MARKED_DEPTH = 32
MARK_ENDS = [np.hypot(COARSE[:, None], COARSE - end) < 0.03 for end in (-0.5, 0.5)]
"""The voxels of the marked slice at each end of the mark."""
