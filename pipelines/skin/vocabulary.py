"""The scanner's measurements and body sites, by their names in tables and their codes in DICOM."""

from dataclasses import dataclass
from typing import Literal

from pipelines.codes import (
    AREA,
    LONG_AXIS,
    MILLIMETRE,
    NO_UNITS,
    SHORT_AXIS,
    SQUARE_MILLIMETRE,
    Code,
    private_code,
)
from pipelines.identity import derived_uid

TILE_MM = 15.0
TILE_TYPE = "TBP TILE"
"""The value of Image Type that declares a photograph a total-body tile."""

SMALLEST_MM = 2.5
"""SLICE-3D took smaller lesions only if they were biopsied, so there most of them are cancers."""

SKIN_TONE = "Performance by skin tone is unknown."
ADULT_YEARS = 18
MAX_CAPTURE_LESIONS = 20_000
TOP = 15
"""How many of a patient's lesions a clinician is taken to review."""

TOTAL_BODY_PHOTOGRAPHY = private_code("tbp", "3D total-body photography")
SKIN_LESION = Code("95324001", "SCT", "Skin lesion")
LOCATION = private_code("tbp-location", "Location on the body")
DEGREE = Code("deg", "UCUM", "degrees")


@dataclass(frozen=True)
class Measure:
    """One of the scanner's measurements of a lesion."""

    name: str
    """The vendor's column. SLICE-3D puts `tbp_lv_` before it."""
    concept: Code
    unit: Code
    low: float
    high: float
    """A value outside these cannot be a measurement in this unit."""

    @property
    def columns(self) -> tuple[str, str]:
        is_diameter = self.concept == LONG_AXIS
        return "clin_size_long_diam_mm" if is_diameter else f"tbp_lv_{self.name}", self.name


def _vendors(name: str, meaning: str, low: float, high: float, unit: Code = NO_UNITS) -> Measure:
    return Measure(name, private_code(f"tbp-{name}", meaning), unit, low, high)


MEASURES = (
    Measure("majorAxisMM", LONG_AXIS, MILLIMETRE, 0, 300),
    Measure("minorAxisMM", SHORT_AXIS, MILLIMETRE, 0, 300),
    Measure("areaMM2", AREA, SQUARE_MILLIMETRE, 0, 50_000),
    Measure("perimeterMM", Code("131191004", "SCT", "Perimeter"), MILLIMETRE, 0, 3000),
    _vendors("area_perim_ratio", "Border jaggedness", 0, 1000),
    _vendors("eccentricity", "Eccentricity", 0, 1),
    _vendors("symm_2axis", "Border asymmetry", 0, 10),
    _vendors("symm_2axis_angle", "Angle of border asymmetry", 0, 360, DEGREE),
    _vendors("norm_border", "Border irregularity", 0, 10),
    _vendors("L", "Lightness inside", 0, 100),
    _vendors("Lext", "Lightness outside", 0, 100),
    _vendors("A", "Redness (a*) inside", -128, 128),
    _vendors("Aext", "Redness (a*) outside", -128, 128),
    _vendors("B", "Yellowness (b*) inside", -128, 128),
    _vendors("Bext", "Yellowness (b*) outside", -128, 128),
    _vendors("C", "Chroma inside", 0, 182),
    _vendors("Cext", "Chroma outside", 0, 182),
    _vendors("H", "Hue inside", -180, 360, DEGREE),
    _vendors("Hext", "Hue outside", -180, 360, DEGREE),
    _vendors("deltaL", "Lightness contrast", -100, 100),
    _vendors("deltaA", "Redness contrast", -256, 256),
    _vendors("deltaB", "Yellowness contrast", -256, 256),
    _vendors("deltaLB", "Contrast", 0, 300),
    _vendors("deltaLBnorm", "Normalised contrast", 0, 300),
    _vendors("stdL", "Spread of lightness inside", 0, 100),
    _vendors("stdLExt", "Spread of lightness outside", 0, 100),
    _vendors("color_std_mean", "Colour irregularity", 0, 100),
    _vendors("radial_color_std_max", "Colour asymmetry", 0, 100),
    _vendors("norm_color", "Colour variation", 0, 10),
    _vendors("nevi_confidence", "Scanner's naevus score", 0, 100),
    *(_vendors(axis, f"Position along {axis}", -10_000, 10_000, MILLIMETRE) for axis in "xyz"),
)
MEASURE_NAMES = tuple(measure.name for measure in MEASURES)
APPEARANCE = slice(0, -3)
"""The columns of `MEASURES` without the position."""

Side = Literal["left", "right"]

HEAD_AND_NECK = Code("774007", "SCT", "Head and neck")
ANTERIOR_TORSO = Code("181491009", "SCT", "Skin of anterior trunk")
POSTERIOR_TORSO = Code("66643007", "SCT", "Skin of back")
UPPER_EXTREMITY = Code("371311000", "SCT", "Skin of upper extremity")
LOWER_EXTREMITY = Code("371304004", "SCT", "Skin of lower extremity")

SITES = {
    "head/neck": HEAD_AND_NECK,
    "anterior torso": ANTERIOR_TORSO,
    "posterior torso": POSTERIOR_TORSO,
    "upper extremity": UPPER_EXTREMITY,
    "lower extremity": LOWER_EXTREMITY,
}
"""By SLICE-3D's `anatom_site_general`."""

REGIONS: dict[str, tuple[Code, Side | None]] = {
    "Head & Neck": (HEAD_AND_NECK, None),
    "Torso Front": (ANTERIOR_TORSO, None),
    "Torso Back": (POSTERIOR_TORSO, None),
    "Left Arm": (UPPER_EXTREMITY, "left"),
    "Right Arm": (UPPER_EXTREMITY, "right"),
    "Left Leg": (LOWER_EXTREMITY, "left"),
    "Right Leg": (LOWER_EXTREMITY, "right"),
}
"""By how the vendor's name for a location begins."""


@dataclass(frozen=True)
class BodyLocation:
    """A body site as the scanner names it and as DICOM codes it."""

    site: Code | None = None
    side: Side | None = None
    location: str = ""
    """The scanner's finer name, such as "Left Leg - Lower"."""

    def __str__(self) -> str:
        site = next((name for name, code in SITES.items() if code == self.site), None)
        words = site or (self.site.meaning if self.site else "site not given")
        return self.location or f"{self.side or ''} {words}".strip().capitalize()


def tracking_uid(study_uid: str, label: str) -> str:
    """The tracking UID of a lesion in one capture.

    An export does not match lesions between visits, so each capture has its own.
    """
    return derived_uid("skin lesion", study_uid, label)
