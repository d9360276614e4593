"""The skin on one axial T1 slice: how deep a lesion lies, and on which side of the body."""

from typing import Literal

import numpy as np
from scipy import ndimage

from pipelines.arrays import Flags, Floats, Values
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
    parts, _ = ndimage.label(dark)
    wide = ndimage.minimum_filter(dark, [round(_WIDER_THAN_BONE_MM / mm) for mm in pixel_mm])
    edges = np.concatenate([parts[0], parts[-1], parts[:, 0], parts[:, -1]])
    return np.asarray(np.isin(parts, np.intersect1d(parts[wide], edges)))


def line_to_skin(lesion: Flags, air: Flags, pixel_mm: tuple[float, ...]) -> Floats | None:
    """The shortest line from a lesion to the skin, as two (row, column) points.

    None if the image's edge is nearer, or the line ends in a fold: nearer skin may then be hidden.
    """
    if not air.any():
        return None
    depths_mm, nearest = ndimage.distance_transform_edt(~air, pixel_mm, return_indices=True)
    pixels = np.argwhere(lesion)
    start = pixels[depths_mm[lesion].argmin()]
    to_edge_mm = (np.minimum(pixels + 1, lesion.shape - pixels) * pixel_mm).min()
    around = ndimage.uniform_filter(
        air.astype(np.float32), [round(_FOLD_MM / mm) for mm in pixel_mm]
    )
    if depths_mm[*start] > to_edge_mm or around[*nearest[:, *start]] < _OPEN_SKIN:
        return None
    # From the outer edge of the lesion's last pixel to that of the skin's.
    step = nearest[:, *start] - start
    half = step / max(2 * np.abs(step).max(), 1)
    return np.array([start + half, start + step - half])


def side_in_image(lesion: Mask, air: Flags, grid: Grid) -> Literal["left", "right"] | None:
    """The lesion's side, if the slice shows both halves of the body from skin to skin."""
    body = np.argwhere(~air)
    whole = np.array([[0, 0], np.subtract(air.shape, 1)])
    if not len(body) or (np.array([body.min(axis=0), body.max(axis=0)]) == whole).any():
        return None
    points_mm = grid.to_patient(np.insert(body, 0, lesion.corner[0], axis=1))
    width_mm, depth_mm, _ = np.ptp(points_mm, axis=0)
    midline_mm = (points_mm[:, 0].min() + points_mm[:, 0].max()) / 2
    # The halves must weigh the same, or this is a limb beside the trunk.
    lopsided = abs(np.mean(points_mm[:, 0] > midline_mm) - 0.5) > 0.07
    if lopsided or width_mm < max(_BOTH_SIDES_MM, _BOTH_SIDES_ASPECT * depth_mm):
        return None
    middle = np.add(lesion.corner, np.subtract(lesion.voxels.shape, 1) / 2)
    leftward_mm = grid.to_patient(middle)[0] - midline_mm
    if max(abs(midline_mm), _OFF_MIDLINE_MM) > abs(leftward_mm):
        return None
    return "left" if leftward_mm > 0 else "right"
