"""Habitat: the ADC and enhancement maps.

No public study has all the series, and the breast study has no reference map.
"""

from collections.abc import Iterator

from testbed import DATA
from testbed.habitats import breast_enhancement, siemens_adc_error
from validation.figures import DataSet, Figure, Used, single

DIFFUSION = DataSet(
    "Siemens diffusion",
    "Enhanced multi-frame diffusion MRI with the scanner's ADC map (C. Rorden et al.). "
    "BSD-2-Clause",
)
BREAST = DataSet("Breast", "Three contrast phases, TCIA Breast-MRI-NACT-Pilot. CC BY 3.0")


def run() -> Iterator[Figure]:
    what = "Median difference from the scanner's ADC, 10⁻⁶ mm²/s"
    yield Figure(what, single(1e6 * siemens_adc_error(DATA)), DIFFUSION, 1, Used.YES, ".1f")
    for name, value in zip(("median", "99th percentile"), breast_enhancement(DATA), strict=True):
        yield Figure(f"Enhancement fraction in tissue, {name}", single(value), BREAST, 1, Used.YES)
