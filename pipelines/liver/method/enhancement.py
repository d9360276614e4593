"""Whether the image shows intravenous contrast, whatever its headers say."""

import numpy as np
from scipy import ndimage

from pipelines.arrays import Floats, Indices, Values
from pipelines.liver.method.survey import Survey

DENSEST_PLAIN_LIVER_HU = 80

_ENHANCED_BLOOD_HU = (90, 700)
_SOFT_HU = 40
_RAYS_MM = np.exp(2j * np.pi * np.arange(16) / 16)[:, None] * np.arange(3, 23, 1.5)
_LENGTH_MM = 40
"""More than a vertebra is tall."""


def enhanced_aorta_hu(survey: Survey) -> float | None:
    """The attenuation of a bright, round vessel that runs evenly along the middle of the trunk.

    Marrow can be as bright, but has a brighter rim and gives way to a disc. Opacified bowel does
    not keep its place.
    """
    length = max(round(_LENGTH_MM / survey.grid.spacing_mm[0]), 4)
    if len(survey.hu) < length:
        return None
    # The vessel may wander by 6 mm either way.
    levels = ndimage.maximum_filter(_bright_discs(survey), survey.window(0, 15, 15))
    runs = np.lib.stride_tricks.sliding_window_view(levels, length, axis=0)
    low, high = runs.min(axis=-1), runs.max(axis=-1)
    is_vessel = (low > 0) & (high < 1.25 * low)
    return float(low[is_vessel].max()) if is_vessel.any() else None


def _bright_discs(survey: Survey) -> Values:
    """The attenuation at the centre of each, and 0 elsewhere."""
    hu, (behind_mm, left_mm) = survey.smooth_hu, survey.offsets_mm
    bright = (hu > _ENHANCED_BLOOD_HU[0]) & (hu < _ENHANCED_BLOOD_HU[1])
    centres = np.argwhere(bright & (np.abs(left_mm - 10) < 45) & (np.abs(behind_mm - 5) < 60)).T
    _, row_mm, column_mm = survey.grid.spacing_mm
    steps = np.stack([np.zeros(_RAYS_MM.shape), _RAYS_MM.real / row_mm, _RAYS_MM.imag / column_mm])

    def relative(centres: Indices, steps: Floats) -> Floats:
        """Along each ray, 1 is as bright as the centre and 0 is soft tissue."""
        places = centres[..., None, None]
        rays = ndimage.map_coordinates(survey.hu, places + steps[:, None], order=1)
        return np.asarray((rays - _SOFT_HU) / (hu[tuple(places)] - _SOFT_HU))

    is_full = (np.abs(relative(centres, steps[..., :2]) - 1) < 0.25).mean(axis=(1, 2)) >= 0.9
    centres = centres[:, is_full]
    rays = relative(centres, steps)
    has_left = np.logical_or.accumulate(rays < 0.5, axis=-1)
    meets_rim = ((rays > 1.35) & ~has_left).any(axis=-1)
    found = tuple(centres[:, (has_left[..., -1] & ~meets_rim).mean(axis=1) >= 0.6])
    discs = np.zeros_like(hu)
    discs[found] = hu[found]
    return discs
