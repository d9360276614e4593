"""The default method's thresholds. Signals are in units of reference tissue, mostly muscle."""

import math

from pipelines.findings import Evidence, Provenance
from pipelines.regions.margins import Margin

EVIDENCE = Evidence(
    "cno-change-rule",
    "3",
    Provenance.RULE,
    "Change is judged by fixed rules. They were set on five adults with spondyloarthritis and on "
    "simulated rescans, and are not validated on CNO patients.",
)

# Whether two scans can be compared
MIN_SIMILARITY = 0.35
MIN_COMPARED_SHARE = 0.2
HIGHEST_STRAIN = 0.45
HIGHEST_DEVIATION = 0.2

# An unmarked signal change
NOISE_DEVIATIONS = 5.0
EDGE_DEVIATIONS = 2.5
MIN_SIGNAL_CHANGE = 0.3
MIN_VOLUME_ML = 0.5
LARGEST_VOLUME_ML = 200.0
SURE_VOLUME_ML = 2.0
"""Real oedema comes in thin pieces, so less than this is often missed."""

# A change in a lesion's measurements, as a share of the larger value
VOLUME_CHANGE = 0.25
RATIO_CHANGE = 0.2
SMALLEST_ML = 0.1
SMALL_ML = 1.0
"""Slices cut a smaller lesion so differently each time that its signal may change twice as much."""

GROWN_VOLUME = Margin(0.35, 4.0)
"""Where the readers' volume lay for 90% of the marks in the study `cno_oedema`."""


def ball_radius_mm(volume_ml: float) -> float:
    """Returns the radius of a sphere of this volume."""
    return math.cbrt(volume_ml * 750 / math.pi)


def faintest_change(deviation: float) -> float:
    """The least change in a lesion's signal that the search finds, in a pair with this noise."""
    # Thick slices and smoothing leave a small lesion about 60% of its contrast.
    return max(MIN_SIGNAL_CHANGE, NOISE_DEVIATIONS * deviation) / 0.6
