"""Voxels whose maps do not mean what they seem to: no diffusion signal, or bright already."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter
from skimage.measure import block_reduce

from pipelines.arrays import Flags, Values

_BLOCK = 1, 6, 6
_DARKEST = 0.1
_FLOOR_PER_SD = 4.0
"""Noise alone has a mean of 1.9 SDs, and about twice that if four images were averaged."""
_FLOOR_PER_TISSUE_SD = 1.25
_CLEAR = 2.0
"""Times the floor."""
HIGH_ADC_MM2_S = 1.7e-3
_LEAST_ADC_MM2_S = 0.35e-3
"""No soft-tissue tumour is this low. Clot, fat and a fit to noise are."""
BRIGHT = 1.5
"""Times the T1 signal of lean tissue."""


@dataclass(frozen=True)
class NoiseFloor:
    """The signal that diffusion images have where nothing gives any."""

    level: float = 0.0
    b_range: float = 0.0

    @classmethod
    def of(cls, lowest: Values, highest: Values, b_range: float) -> NoiseFloor:
        """From the darkest blocks of the images with the lowest and the highest b-value."""
        image = np.where(highest > 0, highest, np.float32("nan"))
        unweighted, means, squares = (
            block_reduce(one, _BLOCK, np.mean, np.nan) for one in (lowest, image, image**2)
        )
        seen = np.isfinite(means)
        if not seen.any():
            return cls(0.0, b_range)
        dark = means <= np.quantile(means[seen], _DARKEST)
        spread = np.median(np.sqrt(np.maximum(squares[dark] - means[dark] ** 2, 0)))
        # With the air blanked or out of view the darkest blocks are tissue, whose signal decays.
        is_tissue = np.median(unweighted[dark] / means[dark]) > 2
        most = spread * (_FLOOR_PER_TISSUE_SD if is_tissue else _FLOOR_PER_SD)
        return cls(float(min(np.median(means[dark]), most)), b_range)

    def hides(self, diffusion: Sequence[Values], adc_mm2_s: Values) -> Flags:
        """Where the ADC was fitted to noise. `diffusion` is the b-values, or the scanner's map."""
        unmeasured = ~(adc_mm2_s >= _LEAST_ADC_MM2_S)
        if len(diffusion) > 1:
            # A signal that falls to the floor from high enough has a high ADC in any case.
            high_enough = self.level * max(np.exp(HIGH_ADC_MM2_S * self.b_range), 2 * _CLEAR)
            unmeasured |= (diffusion[-1] < _CLEAR * self.level) & (diffusion[0] < high_enough)
        return np.asarray(unmeasured & np.isfinite(diffusion[0]))


def lean_signal(t1: Values, fat_fraction: Values, *, fat_suppressed: bool) -> float:
    """The signal of muscle and other lean tissue, from the voxels around a tumour."""
    seen = t1 > 0
    if not seen.any():
        return np.inf
    tissue = t1 > 0.12 * np.quantile(t1[seen], 0.98)
    lean = tissue & (fat_fraction < 0.3)
    if lean.sum() > 0.1 * tissue.sum():
        return float(np.median(t1[lean]))
    return float(np.quantile(t1[tissue], 0.7 if fat_suppressed else 0.35))


def prevailing(flags: Flags, width: Sequence[int]) -> Flags:
    """The flags that hold for most of their neighbourhood in the slice, and not by noise."""
    return np.asarray(uniform_filter(flags.astype(np.float32), (1, *width)) > 0.5)
