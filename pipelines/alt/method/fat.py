"""Whether a lesion is fatty, and free of non-fatty nodules, on T1 without fat suppression.

MR signal has no unit, so the lesion is judged against the fat and muscle in its own slices. On
such images a fatty tumour is as bright as subcutaneous fat, and most other tumours are about as
dark as muscle.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from pipelines.arrays import Flags
from pipelines.imaging.grid import Mask, Volume

_SECTION_MM = 8.0
"""Non-fatty tissue this wide and deep is a nodule: it is how one of 1 cm shows in thick slices."""

_MOSTLY = 0.5
_AIR = 0.15
"""Of the brightest tissue. Muscle lies at a quarter or more of fat, and noise below this."""
_MIN_CONTRAST = 1.6
"""Fat is two to four times as bright as muscle. With less, this is no plain T1 or shows no fat."""
_SAMPLES = 200_000
_MIN_SAMPLES = 200


@dataclass(frozen=True)
class Composition:
    """How much of a lesion is fat, and where it holds non-fatty nodules."""

    fat_share: float | None
    """Of the lesion's voxels, those nearer to fat than to muscle. None with no reference."""
    nodules: Mask | None = None
    levels: tuple[float, float] | None = None
    """The signal of the muscle and the fat that it was judged against."""

    @property
    def why_no_class(self) -> str | None:
        if self.fat_share is None:
            return (
                "The images show no fat beside darker muscle, so the lesion's fat signal could not "
                "be confirmed."
            )
        if self.fat_share <= _MOSTLY:
            return (
                f"The lesion is not mostly of fat signal ({self.fat_share:.0%}), as a lipoma or "
                "ALT would be; another tumour, including a sarcoma, is not excluded."
            )
        if self.nodules:
            return (
                "The lesion holds a non-fatty nodule, which needs a radiologist's review: a "
                "higher-grade component is not excluded."
            )
        return None


def composition_of(corrected: Volume, lesion: Mask) -> Composition:
    """Measures a lesion's fat and nodules, on an image that is free of shading, as after N4."""
    levels = muscle_and_fat(corrected, lesion)
    if levels is None:
        return Composition(None)
    muscle, fat = levels
    values = corrected.values[lesion.box]
    fatty = lesion.voxels & (values > (muscle + fat) / 2)
    share = np.count_nonzero(fatty) / np.count_nonzero(lesion.voxels)
    if share <= _MOSTLY:
        return Composition(share, None, levels)
    # Within the lesion its own fat is the better reference, being under the same coil.
    solid = lesion.voxels & (values < (muscle + np.median(values[fatty])) / 2)
    return Composition(share, _nodules(solid, lesion), levels)


def muscle_and_fat(corrected: Volume, lesion: Mask) -> tuple[float, float] | None:
    """The signal of each in the lesion's slices, outside it. None if they show no such contrast."""
    slices, rows, columns = lesion.box
    slab = corrected.values[slices]
    outside = np.ones(slab.shape, dtype=bool)
    outside[:, rows, columns] = ~lesion.voxels
    step = max(1, round((slab.size / _SAMPLES) ** 0.5))
    sample = slab[:, ::step, ::step][outside[:, ::step, ::step]]
    sample = sample[sample > 0]
    if len(sample) < _MIN_SAMPLES:
        return None
    tissue = sample[sample > _AIR * np.quantile(sample, 0.995)]
    muscle, fat = np.quantile(tissue, [0.25, 0.99])
    for _ in range(5):
        if fat < _MIN_CONTRAST * muscle:
            return None
        bright = tissue > (muscle + fat) / 2
        # Half of what passes for fat may be its edges, mixed with muscle or skin.
        muscle, fat = np.median(tissue[~bright]), np.quantile(tissue[bright], 0.75)
    return (float(muscle), float(fat)) if fat >= _MIN_CONTRAST * muscle else None


def _nodules(solid: Flags, lesion: Mask) -> Mask | None:
    spacing_mm = lesion.grid.spacing_mm
    # Distances run to the middle of the first fatty pixel, and coarse pixels blur septa together.
    radius_mm = max((_SECTION_MM + spacing_mm[1]) / 2, 2 * spacing_mm[1])
    # Where a slice caps the lesion it averages in the muscle beyond, and looks solid.
    inner = ndimage.binary_erosion(lesion.voxels, np.ones((3, 1, 1), dtype=bool))
    # A septum that lies along one slice looks wide too, so a nodule must go on into the next.
    slices = max(2, round(_SECTION_MM / spacing_mm[0]))
    centres = inner & ndimage.binary_opening(solid, np.ones((slices, 1, 1), dtype=bool))
    for at in np.flatnonzero(centres.any(axis=(1, 2))):
        depth_mm = ndimage.distance_transform_edt(np.pad(solid[at], 1), spacing_mm[1:])
        centres[at] &= depth_mm[1:-1, 1:-1] > radius_mm
    if not centres.any():
        return None
    reached = ndimage.distance_transform_edt(~centres, spacing_mm) <= radius_mm + spacing_mm[1]
    return Mask.of(solid & reached, lesion.grid, lesion.corner)
