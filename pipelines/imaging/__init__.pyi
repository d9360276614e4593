from .bias import correct_bias
from .coverage import meets_gap, require_no_gap, touches_end, touches_side
from .grid import Grid, Mask, Volume
from .photographs import read_rgb
from .processing.registration import Registration, register_rigid
from .processing.resampling import even_grid, evened, resample, resample_mask
from .reading import read_files, read_studies, read_study
from .selection import (
    AS_ACQUIRED,
    COMPLETE,
    LATEST,
    SURELY_PLAIN,
    THINNEST,
    Prefer,
    Require,
    choose,
    in_plane,
    of_kind,
)
from .study import Choice, Contrast, Instance, Kind, Patient, Stack, Study

__all__ = [
    "AS_ACQUIRED",
    "COMPLETE",
    "LATEST",
    "SURELY_PLAIN",
    "THINNEST",
    "Choice",
    "Contrast",
    "Grid",
    "Instance",
    "Kind",
    "Mask",
    "Patient",
    "Prefer",
    "Registration",
    "Require",
    "Stack",
    "Study",
    "Volume",
    "choose",
    "correct_bias",
    "even_grid",
    "evened",
    "in_plane",
    "meets_gap",
    "of_kind",
    "read_files",
    "read_rgb",
    "read_studies",
    "read_study",
    "register_rigid",
    "require_no_gap",
    "resample",
    "resample_mask",
    "touches_end",
    "touches_side",
]
