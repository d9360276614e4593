"""The default method's thresholds. Signals are in units of reference tissue, mostly muscle.

All were set on simulated pairs; docs/cno.md gives the seeds and what each one is for.
"""

import math

from pipelines.findings import Evidence, Provenance

EVIDENCE = Evidence(
    "cno-change-rule",
    "1",
    Provenance.RULE,
    "Change is judged by fixed rules. Their thresholds come from simulation and are not "
    "validated on CNO patients.",
)

# Whether two scans can be compared
MIN_SIMILARITY = 0.35
MIN_COMPARED_SHARE = 0.2
HIGHEST_STRAIN = 0.45
HIGHEST_NOISE_LIMIT = 1.0

# The noise limit
NOISE_DEVIATIONS = 6.0
MIN_CHANGE = 0.3
MIN_RELATIVE_CHANGE = 0.2
MIN_LESION_CHANGE = 0.25

# What looks like a lesion
MIN_SIGNAL = 1.15
MIN_STANDING_SIGNAL = 1.7
MIN_VOLUME_ML = 0.35
LARGEST_VOLUME_ML = 200.0
MIN_SOLIDITY = 0.45
MIN_DEPTH_MM = 6.0
MIN_THICKNESS_MM = 5.5
SLENDER_MM = 9.0
WIDEST_VESSEL_MM = 14.0
FLAT_MM = 8.0
SLENDER_RATIO = 3.0
SHEET_RATIO = 4.5
DARK_SIGNAL = 0.7
MIN_ENCLOSURE = 0.6


def ball_radius_mm(volume_ml: float) -> float:
    """Returns the radius of a sphere of this volume."""
    return math.cbrt(volume_ml * 750 / math.pi)
