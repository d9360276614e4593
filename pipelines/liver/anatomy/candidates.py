"""Finds lesions that are darker than the liver, with a second small network."""

from pathlib import Path

import numpy as np
from scipy import ndimage

from pipelines.arrays import Values
from pipelines.imaging import Mask, Volume, resample
from pipelines.liver.anatomy.axial import averaged_onto, axial_grid, box_around, corners_mm, mask_on
from pipelines.liver.anatomy.network import predict
from pipelines.liver.anatomy.survey import Survey
from pipelines.measuring import diameters_of
from pipelines.parallel import in_threads

WEIGHTS = Path(__file__).with_name("lesions.onnx")
SMALLEST_MM = 10

_SPACING_MM = (2.5, 1.5, 1.5)
_NEIGHBOURS = (-4, -2, 0, 2, 4)
_MARGIN_MM = 10
_FAT_HU = -20
_SURE = 0.9
_LEAST_VOXELS = 15
_LEAST_IN_LIVER = 0.2


def lesion_shares(volume: Volume, survey: Survey, liver_hu: float) -> Volume:
    """The probability of a lesion, in a box around the liver."""
    around_mm = corners_mm(survey.grid, Mask.of(survey.liver, survey.grid).box_with(_MARGIN_MM))
    near = box_around(volume.grid, around_mm, _MARGIN_MM)
    fine = averaged_onto(volume, axial_grid(around_mm, _SPACING_MM), near)
    values = fine.values - np.float32(liver_hu)
    if volume.grid.spacing_mm[0] < 4:  # The network learned on 5 mm slices.
        values = ndimage.convolve1d(values, [0.2, 0.6, 0.2], axis=0)
    shares = in_threads(lambda at: predict(WEIGHTS, values, at, _NEIGHBOURS)[1], range(len(values)))
    return Volume(np.stack(shares), fine.grid)


def find_candidates(volume: Volume, survey: Survey, liver_hu: float) -> list[Mask]:
    """Lesions with a long axis of 10 mm or more, on the volume's grid and the largest first."""
    shares = lesion_shares(volume, survey, liver_hu)
    liver = resample(Volume(survey.liver.astype(np.float32), survey.grid), shares.grid).values > 0.5
    parts = ndimage.label(shares.values > 0.5)[0]
    found = []
    for number, box in enumerate(ndimage.find_objects(parts), 1):
        box = tuple(slice(max(side.start - 2, 0), side.stop + 2) for side in box)
        part, share = parts[box] == number, shares.values[box]
        if _is_convincing(share[part]) and liver[box][part].mean() >= _LEAST_IN_LIVER:
            own = Volume(share * (part | (parts[box] == 0)), shares.grid.cropped(box))
            mask = mask_on(volume.grid, own)
            if not mask.is_empty and _may_be_lesion(volume, mask):
                found.append(mask)
    return sorted(found, key=lambda mask: -mask.volume_ml)


def _may_be_lesion(volume: Volume, mask: Mask) -> bool:
    """The fat in a fissure is dark too."""
    is_fat = np.median(volume.values[mask.box][mask.voxels]) < _FAT_HU
    return not is_fat and diameters_of(mask).lengths_mm[0] >= SMALLEST_MM


def _is_convincing(shares: Values) -> bool:
    return len(shares) >= _LEAST_VOXELS and float(np.quantile(shares, 0.75)) >= _SURE
