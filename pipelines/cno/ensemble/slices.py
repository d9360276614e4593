"""Picks the pair of slices that the ensemble sees. The paper picked them by hand."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy import ndimage

from pipelines.arrays import Pixels, Values
from pipelines.cno.method.known import Known
from pipelines.cno.method.stations import Pairing
from pipelines.imaging.processing.raster import apply

SIDE_PX = 299
WHITE_RATIO = 5.0
_DEEP_MM = 12.0
_NOISE_SD = 40
_STRETCH = 0.1


@dataclass
class SlicePicker:
    """Watches the pairings, and keeps a marked lesion's slice or else the one that differs most."""

    pictures: tuple[Pixels, Pixels] | None = None
    """Earlier, then later."""
    _merit: tuple[bool, float] = (False, -1.0)

    def __call__(self, pairing: Pairing, later_is_fixed: bool, marks: Sequence[Known]) -> None:
        pair = pairing.difference
        solid = ndimage.minimum_filter(np.abs(pair.excess) / pair.deviation, (1, 5, 5))
        at = np.unravel_index((solid * (pair.depth_mm > _DEEP_MM)).argmax(), solid.shape)
        merit, point_mm = (False, float(solid[at])), apply(pair.images[0].to_mm, at)
        for mark in marks:
            if (True, mark.patch.volume_ml) > merit:
                merit = True, mark.patch.volume_ml
                point_mm = pairing.to_fixed(0 if later_is_fixed else 1, mark.patch).centre_mm
        index = round(apply(pair.images[0].to_index, point_mm)[0])
        if merit <= self._merit or not 0 <= index < len(pair.images[0].values):
            return
        fixed, moving = (image.values[index] for image in pair.images)
        if (both := np.isfinite(moving)).any():
            (box,) = ndimage.find_objects(both.view(np.uint8))
            first, second = (_square(np.where(both, plane, 0)[box]) for plane in (fixed, moving))
            self.pictures = (second, first) if later_is_fixed else (first, second)
            self._merit = merit


def augmented(picture: Pixels, rng: np.random.Generator) -> list[Pixels]:
    """The picture, a noisy copy and a stretched one."""
    noisy = np.clip(picture + rng.normal(0, _NOISE_SD, picture.shape), 0, 255).astype(np.uint8)
    scales = 1 / rng.uniform(1 - _STRETCH, 1 + _STRETCH, 2)
    stretched = ndimage.affine_transform(picture, scales, SIDE_PX / 2 * (1 - scales), order=1)
    return [picture, noisy, stretched]


def _square(plane: Values) -> Pixels:
    grey = (np.clip(plane / WHITE_RATIO, 0, 1) * 255).astype(np.uint8)
    spare = [max(grey.shape) - size for size in grey.shape]
    padded = np.pad(grey, [(extra // 2, extra - extra // 2) for extra in spare])
    return np.asarray(Image.fromarray(padded).resize((SIDE_PX,) * 2, Image.Resampling.BILINEAR))
