"""The skin on one axial T1 slice: how deep a lesion lies, and on which side of the body."""

from typing import Literal

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from pipelines.arrays import Flags, Floats, Values, where
from pipelines.imaging.grid import Grid, Mask

_AIR = 0.45
"""Of muscle's signal."""
_WIDER_THAN_BONE_MM = 10
_FOLD_MM, _OPEN_SKIN = 12, 0.33
"""In a square this wide about a point of the skin, at least this share is air."""
_BOTH_SIDES_MM = 220
_BOTH_SIDES_ASPECT = 1.4
"""Two limbs are this much wider than deep, and so is most of the trunk. One limb is round."""
_OFF_MIDLINE_MM = 30


def air_in(plane: Values, muscle: float, pixel_mm: tuple[float, ...]) -> Flags:
    """What is dark, meets the image's edge, and is somewhere wider than a bone's cortex."""
    dark = ndimage.uniform_filter(plane, 3) < _AIR * muscle
    parts, count = ndimage.label(dark)
    wide = ndimage.minimum_filter(dark, [round(_WIDER_THAN_BONE_MM / mm) for mm in pixel_mm])
    edges = np.concatenate([parts[0], parts[-1], parts[:, 0], parts[:, -1]])
    is_wide, at_edge = np.zeros((2, count + 1), bool)
    is_wide[parts[wide]] = at_edge[edges] = True
    return np.asarray((is_wide & at_edge).take(parts))


def line_to_skin(lesion: Flags, air: Flags, pixel_mm: tuple[float, ...]) -> Floats | None:
    """The shortest line from a lesion to the skin, as two (row, column) points.

    None if the image's edge is nearer, or the line ends in a fold: nearer skin may then be hidden.
    """
    if not air.any():
        return None
    pixels, skin = where(_rim(lesion)), where(_rim(air) | air & lesion)
    depths_mm, nearest = KDTree(skin * pixel_mm).query(pixels * pixel_mm)
    start, end = pixels[depths_mm.argmin()], skin[nearest[depths_mm.argmin()]]
    to_edge_mm = (np.minimum(pixels + 1, lesion.shape - pixels) * pixel_mm).min()
    reach = np.rint(np.divide(_FOLD_MM / 2, pixel_mm)).astype(int)
    around = air[*map(slice, np.maximum(end - reach, 0), end + reach + 1)]
    if depths_mm.min() > to_edge_mm or around.mean() < _OPEN_SKIN:
        return None
    # From the outer edge of the lesion's last pixel to that of the skin's.
    step = end - start
    half = step / max(2 * np.abs(step).max(), 1)
    return np.array([start + half, start + step - half])


def _rim(plane: Flags) -> Flags:
    padded = np.pad(plane, 1)
    return plane & ~(padded[2:, 1:-1] & padded[:-2, 1:-1] & padded[1:-1, 2:] & padded[1:-1, :-2])


def side_in_image(lesion: Mask, air: Flags, grid: Grid) -> Literal["left", "right"] | None:
    """The lesion's side, if the slice shows both halves of the body from skin to skin."""
    if air.all() or not (air[[0, -1]].all() and air[:, [0, -1]].all()):
        return None
    steps_mm = np.column_stack([grid.row_step_mm, grid.column_step_mm])
    x_mm, y_mm, _ = steps_mm @ where(~air).T + grid.origins_mm[lesion.corner[0], :, None]
    width_mm, depth_mm, midline_mm = np.ptp(x_mm), np.ptp(y_mm), (x_mm.min() + x_mm.max()) / 2
    # The halves must weigh the same, or this is a limb beside the trunk.
    lopsided = abs(np.mean(x_mm > midline_mm) - 0.5) > 0.07
    if lopsided or width_mm < max(_BOTH_SIDES_MM, _BOTH_SIDES_ASPECT * depth_mm):
        return None
    middle = np.add(lesion.corner, np.subtract(lesion.voxels.shape, 1) / 2)
    leftward_mm = grid.to_patient(middle)[0] - midline_mm
    if max(abs(midline_mm), _OFF_MIDLINE_MM) > abs(leftward_mm):
        return None
    return "left" if leftward_mm > 0 else "right"
