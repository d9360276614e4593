"""Coded concepts and units that pipelines share, and the measurements made of any mask.

The values are written out, and `Code` is our own, because importing anything under `pydicom.sr`
loads its whole concept dictionary. The tests check every value against that dictionary.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from pipelines.findings import PRIVATE_SCHEME, Measurement
from pipelines.findings import Code as Code

if TYPE_CHECKING:
    from pipelines.imaging.grid import Mask


def private_code(value: str, meaning: str) -> Code:
    """A concept that no standard scheme has. The value must never change its sense."""
    return Code(value, PRIVATE_SCHEME, meaning)


# Units. The key image prints the meaning after the number.
MILLILITRE = Code("ml", "UCUM", "mL")
MILLIMETRE = Code("mm", "UCUM", "mm")
SQUARE_MILLIMETRE = Code("mm2", "UCUM", "mm2")
PERCENT = Code("%", "UCUM", "%")
HOUNSFIELD_UNIT = Code("[hnsf'U]", "UCUM", "HU")
MM2_PER_S = Code("mm2/s", "UCUM", "mm2/s")
UM2_PER_S = Code("um2/s", "UCUM", "um2/s")
DAY = Code("d", "UCUM", "days")
RATIO = Code("{ratio}", "UCUM", "ratio")
NO_UNITS = Code("1", "UCUM", "no units")

# Quantities, and how they were derived
VOLUME = Code("118565006", "SCT", "Volume")
LONG_AXIS = Code("103339001", "SCT", "Long axis")
SHORT_AXIS = Code("103340004", "SCT", "Short axis")
AREA = Code("42798000", "SCT", "Area")
ATTENUATION = Code("112031", "DCM", "Attenuation Coefficient")
ADC = Code("113041", "DCM", "Apparent Diffusion Coefficient")
FAT_FRACTION = Code("129100", "DCM", "Fat fraction")
MEAN = Code("373098007", "SCT", "Mean")
MEDIAN = Code("373099004", "SCT", "Median")
STANDARD_DEVIATION = Code("386136009", "SCT", "Standard Deviation")
SUM_OF_VOXELS = Code("126030", "DCM", "Sum of segmented voxel method for volume")

# What a region is
ABNORMAL_STRUCTURE = Code("49755003", "SCT", "Morphologically Abnormal Structure")
TISSUE = Code("85756007", "SCT", "Tissue")
LESION = Code("52988006", "SCT", "Lesion")
MASS = Code("4147007", "SCT", "Mass")

# Evaluations
CLASSIFICATION = private_code("classification", "Classification")
CHANGE = private_code("change", "Change since the prior study")


def volume(mask: Mask) -> Measurement:
    """The volume of a mask, as a measurement."""
    return Measurement(
        "volume_ml", "Volume", mask.volume_ml, VOLUME, MILLILITRE, method=SUM_OF_VOXELS
    )


def long_axis(length_mm: float) -> Measurement:
    """The longest diameter within a slice, as a measurement."""
    return Measurement("longest_diameter_mm", "Long axis", length_mm, LONG_AXIS, MILLIMETRE)


def longest_diameter(mask: Mask) -> Measurement:
    """Measure the greatest distance between two voxel centres of a mask; at least one pixel."""
    return Measurement(
        "longest_diameter_mm", "Longest diameter", _longest_mm(mask), LONG_AXIS, MILLIMETRE
    )


def _longest_mm(mask: Mask) -> float:
    if mask.is_empty:
        return 0.0
    from scipy.spatial import ConvexHull
    from scipy.spatial.distance import pdist

    # The farthest pair lies on the convex hull, so among the two ends of each row.
    slices, rows = np.nonzero(mask.voxels.any(axis=2))
    runs = mask.voxels[slices, rows]
    ends = (runs.argmax(axis=1), runs.shape[1] - 1 - runs[:, ::-1].argmax(axis=1))
    indices = np.concatenate([np.column_stack([slices, rows, end]) for end in ends])
    points_mm = mask.grid.to_patient(indices + mask.corner)
    if len(points_mm) > 500:
        # QJ jiggles the points, without which a mask on one slice has no hull.
        points_mm = points_mm[ConvexHull(points_mm, qhull_options="QJ").vertices]
    return max(float(pdist(points_mm).max()), min(mask.grid.spacing_mm[1:]))
