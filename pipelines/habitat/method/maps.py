"""The three maps, from signals on one grid. NaN marks a voxel with no signal to judge by."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pipelines.arrays import Values
from pipelines.habitat.habitats import ADC_SCALE_MM2_S

_MIN_SIGNAL_SHARE = 1e-3
"""Stands in for a stored 0 at a high b-value, which has no logarithm."""


def fit_adc(signals: Sequence[Values], b_values: Sequence[float]) -> Values:
    """The least-squares slope of -ln S against b, in mm²/s. The lowest b-value comes first."""
    centred = np.asarray(b_values) - np.mean(b_values)
    first = np.where(signals[0] > 0, signals[0], np.float32("nan"))
    adc = np.zeros_like(first)
    # The weights sum to zero, so dividing by the first signal leaves the slope as it is.
    for signal, weight in zip(signals[1:], centred[1:] / (centred @ centred), strict=True):
        adc -= np.float32(weight) * np.log(np.maximum(signal / first, _MIN_SIGNAL_SHARE))
    return np.maximum(adc, 0, out=adc)


def fat_fraction(water: Values, fat: Values) -> Values:
    """Returns fat / (water + fat), from 0 to 1."""
    return _share(fat, water)


def enhancement_fraction(pre: Values, post: Values) -> Values:
    """Returns (post - pre) / (post + pre), from -1 to 1: a doubling of the signal gives 1/3."""
    share = _share(post, pre)
    share *= 2
    share -= 1
    return share


def _share(part: Values, rest: Values) -> Values:
    share = part + rest
    share[share <= 0] = np.nan
    np.divide(part, share, out=share)
    return np.clip(share, 0, 1, out=share)


@dataclass(frozen=True)
class Maps:
    """The ADC, fat fraction and enhancement fraction of the same voxels."""

    adc_mm2_s: Values
    fat_fraction: Values
    enhancement_fraction: Values

    def features(self) -> Values:
        """(3, ...): the maps scaled onto the unit cube, as every classifier takes them."""
        scaled = (
            self.adc_mm2_s / ADC_SCALE_MM2_S,
            self.fat_fraction,
            (self.enhancement_fraction + 1) / 2,
        )
        return np.asarray(np.clip(np.stack(scaled), 0, 1), np.float32)
