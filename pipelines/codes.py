"""Coded concepts and units that pipelines share, and the measurements made of any mask.

The values are written out, and `Code` is our own, because importing anything under `pydicom.sr`
loads its whole concept dictionary. The tests check every value against that dictionary.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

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
