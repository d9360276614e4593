"""Puts an image file's voxels in the order of a scanner's DICOM.

Converters flip and swap axes, and the wavelet features and the resampling depend on their order.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipelines.imaging.grid import Grid, Mask, Volume

_SCANNED = {0: ((0, 0, -1), (0, 1, 0)), 1: ((0, 0, -1), (1, 0, 0)), 2: ((0, 1, 0), (1, 0, 0))}
"""By the patient's axis across the slices, how a scanner steps from row to row and along one."""
_THICKER = 1.2


def as_scanned(volume: Volume, mask: Mask) -> tuple[Volume, Mask]:
    """An evenly spaced image and its mask as the service would have received them."""
    values, grid = _reordered(volume.values, volume.grid)
    scanned = Volume(np.require(values, np.float32, ["C", "W"]), grid)
    return scanned, mask_as_scanned(mask)


def mask_as_scanned(mask: Mask) -> Mask:
    """The same for a mask alone."""
    return Mask.of(*_reordered(mask.full(), mask.grid))


def _reordered(values: NDArray[Any], grid: Grid) -> tuple[NDArray[Any], Grid]:
    origin_mm = grid.origins_mm[0]
    across_mm = grid.origins_mm[1] - origin_mm if len(values) > 1 else None
    across_mm = grid.normal * grid.lone_thickness_mm if across_mm is None else across_mm
    steps_mm = np.array([across_mm, grid.row_step_mm, grid.column_step_mm])
    lengths = np.linalg.norm(steps_mm, axis=1)
    slices = int(lengths.argmax()) if lengths.max() > _THICKER * np.median(lengths) else 0
    down, along = np.array(_SCANNED[int(np.abs(steps_mm[slices]).argmax())])
    in_plane = [axis for axis in range(3) if axis != slices]
    order = [
        slices,
        *sorted(in_plane, key=lambda axis: abs(steps_mm[axis] @ along) / lengths[axis]),
    ]
    values, steps_mm = values.transpose(order), steps_mm[order]
    for axis, wanted in enumerate((np.cross(along, down), down, along)):
        if steps_mm[axis] @ wanted < 0:
            origin_mm = origin_mm + (values.shape[axis] - 1) * steps_mm[axis]
            values, steps_mm[axis] = np.flip(values, axis), -steps_mm[axis]
    return values, Grid.from_steps(values.shape, steps_mm, origin_mm)
