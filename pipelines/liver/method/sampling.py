"""Which pixels stand for a region: its whole, and the core of its largest slice."""

import numpy as np
from scipy import ndimage

from pipelines.arrays import Flags, Floats, Values
from pipelines.imaging.grid import Mask, Volume
from pipelines.regions.marks import Shape
from pipelines.regions.outlining import Lesion

RIM_MM = 2.0
"""Left out of the core, since it is part lesion and part liver."""


def drawn_area(lesion: Lesion) -> Mask | None:
    """The very pixels of an ellipse or polygon, whose statistics the viewer has shown."""
    if not lesion.mark or lesion.mark.shape not in (Shape.ELLIPSE, Shape.POLYGON):
        return None
    area = lesion.mark.area_on(lesion.mask.grid)
    return None if area is None or area.is_empty else area


def core_of(mask: Mask) -> Mask:
    """The largest slice without its rim. A small region keeps its inner half."""
    areas = np.count_nonzero(mask.voxels, axis=(1, 2))
    widest = np.flatnonzero(areas == areas.max())
    index = int(widest[len(widest) // 2])
    depths_mm = depths_in(mask.voxels[index], mask.grid.spacing_mm[1:])
    inner = depths_mm > RIM_MM if depths_mm.max() > 2 * RIM_MM else depths_mm > depths_mm.max() / 2
    return Mask.of(inner[None], mask.grid, (mask.corner[0] + index, *mask.corner[1:]))


def depths_in(pixels: Flags, spacing_mm: tuple[float, ...]) -> Floats:
    """How far each pixel lies from the nearest one outside, in mm."""
    return np.asarray(ndimage.distance_transform_edt(np.pad(pixels, 1), spacing_mm)[1:-1, 1:-1])


def values_in(volume: Volume, mask: Mask) -> Floats:
    """Returns the values of a mask's voxels."""
    return volume.values[mask.box][mask.voxels].astype(float)


def slice_around(volume: Volume, core: Mask, margin_mm: float) -> tuple[Values, Flags]:
    """The core's slice near it, and which of those pixels are the core's."""
    _, rows, columns = core.box_with(margin_mm)
    image = volume.values[core.corner[0], rows, columns]
    inside = np.zeros(image.shape, bool)
    top, left = core.corner[1] - rows.start, core.corner[2] - columns.start
    inside[top : top + core.voxels.shape[1], left : left + core.voxels.shape[2]] = core.voxels[0]
    return image, inside
