"""The attenuation criteria for a simple cyst.

The ACR's white paper on incidental liver lesions (Gore et al., J Am Coll Radiol 2017;14:1429-1437)
counts a sharp margin and homogeneous attenuation of 20 HU or less as benign. The other numbers are
coread's, and each only makes the note rarer.
"""

import numpy as np
from scipy import ndimage

from pipelines.imaging.grid import Mask, Volume
from pipelines.liver.method.sampling import depths_in, slice_around, values_in

HIGHEST_HU = 20
_LOWEST_HU = -10
"""Below it a lesion may hold fat."""
_MIN_CONTRAST_HU = 20
"""A fatty liver itself can measure under 20 HU."""
_MIN_CORE_MM2 = 10
_BLUR_MM = 1.5
_EDGE_MM = 3


def cyst_note(volume: Volume, core: Mask, lesion: Mask, liver_hu: float) -> str | None:
    """Returns a note if the region meets the criteria for a simple cyst.

    `lesion` is all of it, since the wall or nodule of a complex cyst may lie on any slice.
    """
    values = values_in(volume, core)
    core_hu, spacing_mm = float(values.mean()), core.grid.spacing_mm[1:]
    if (
        not _LOWEST_HU <= core_hu <= min(HIGHEST_HU, liver_hu - _MIN_CONTRAST_HU)
        or len(values) * np.prod(spacing_mm) < _MIN_CORE_MM2
        or not _is_even_and_sharp(volume, core, core_hu, liver_hu)
        or _has_solid_part(volume, lesion, (core_hu + liver_hu) / 2)
    ):
        return None
    return (
        f"Meets the attenuation criteria for a simple cyst: homogeneous, and {round(core_hu)} HU "
        f"at its centre ({HIGHEST_HU} HU or less; Gore et al., J Am Coll Radiol 2017). "
        "Please judge its margin, wall and septa on the images."
    )


def _is_even_and_sharp(volume: Volume, core: Mask, core_hu: float, liver_hu: float) -> bool:
    """Follows the fluid beyond the mark, which may lie in the necrotic centre of a tumour."""
    spacing_mm, contrast_hu = core.grid.spacing_mm[1:], liver_hu - core_hu
    image, inside = slice_around(volume, core, 80)
    smooth = ndimage.gaussian_filter(image, np.divide(_BLUR_MM, spacing_mm))
    dark = (smooth < core_hu + contrast_hu / 2) & (smooth > 3 * _LOWEST_HU)
    # The border between liver and fat passes through water's attenuation too.
    parts = ndimage.label(
        ndimage.binary_opening(dark, iterations=round(1.5 / min(spacing_mm)) or 1)
    )[0]
    fluid = np.isin(parts, parts[inside & (parts > 0)])
    if fluid[inside].mean() < 0.9:
        return False
    depths_mm = depths_in(fluid, spacing_mm)
    interior = depths_mm > min(_EDGE_MM, depths_mm.max() / 2)
    noise_hu = float((image - smooth)[interior].std())
    is_even = smooth[interior].std() < 3 + 0.3 * noise_hu
    away_mm = ndimage.distance_transform_edt(~fluid, spacing_mm)
    beyond = smooth[(away_mm > _EDGE_MM) & (away_mm < 2 * _EDGE_MM) & (smooth > core_hu)]
    return bool(is_even and len(beyond) and np.median(beyond) > liver_hu - contrast_hu / 4)


def _has_solid_part(volume: Volume, lesion: Mask, solid_hu: float) -> bool:
    spacing_mm = lesion.grid.spacing_mm
    depths_mm = ndimage.distance_transform_edt(np.pad(lesion.voxels, 1), spacing_mm)
    # A slice's thickness of the lesion is blurred with liver.
    deep = depths_mm[1:-1, 1:-1, 1:-1] > max(1.5 * spacing_mm[0], _EDGE_MM)
    sigmas = (0, *np.divide(_BLUR_MM, spacing_mm[1:]))
    solid = ndimage.gaussian_filter(volume.values[lesion.box], sigmas)[deep] > solid_hu
    return bool(solid.sum() > 0.02 * len(solid))
