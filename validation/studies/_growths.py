"""Grown outlines scored against published ones, and the 90% margins that they support."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from pipelines.imaging.grid import Mask
from pipelines.measuring.diameters import diameters_of
from pipelines.regions.growing.grow import Growth
from testbed.lesions import dice
from validation.figures import DataSet, Figure, Used, median, single

_SIZES = ("volume", "long axis", "short axis", "length across the slices")


@dataclass(frozen=True)
class Outcome:
    """One mark on one lesion."""

    patient: str
    truth: Mask
    growth: Growth

    @property
    def dice(self) -> float:
        return 0 if self.growth.problem else dice(self.growth.mask, self.truth)

    @property
    def bias(self) -> float:
        return self.growth.mask.volume_ml / self.truth.volume_ml - 1

    @property
    def log_ratios(self) -> np.ndarray:
        """Of each true size to the grown one."""
        true, grown = (
            (mask.volume_ml, *diameters_of(mask).lengths_mm)
            for mask in (self.truth, self.growth.mask)
        )
        return np.log(np.divide(true, grown))


def accuracy(how: str, outcomes: Sequence[Outcome], data: DataSet, used: Used) -> Iterator[Figure]:
    """Dice, for which a failure counts as 0, and the error in the volumes that were given."""
    patients, scores = len({one.patient for one in outcomes}), [one.dice for one in outcomes]
    biases = [one.bias for one in outcomes if not one.growth.problem]
    what = f"Median Dice {how} ({len(scores) - len(biases)} of {len(scores)} failed)"
    yield Figure(what, median(scores), data, patients, used)
    if biases:
        what = f"Median bias in volume {how} ({min(biases):+.0%} to {max(biases):+.0%})"
        yield Figure(what, median(biases), data, patients, used, "+.0%")


def least_biased(patient: str, tried: Mapping[float, Sequence[Outcome]]) -> float:
    """The offset whose volumes are truest in the other patients."""

    def bias(offset: float) -> float:
        given = [one for one in tried[offset] if not one.growth.problem]
        return abs(float(np.median([one.bias for one in given if one.patient != patient])))

    return min(tried, key=bias)


def coverage(how: str, outcomes: Sequence[Outcome], data: DataSet) -> Iterator[Figure]:
    """Each size's margin, and how often one fitted without a patient holds that patient's size."""
    given = [one for one in outcomes if not one.growth.problem]
    ratios = np.array([one.log_ratios for one in given])
    patients, lesions = np.array([(one.patient, str(id(one.truth))) for one in given]).T
    held = np.zeros(ratios.shape, bool)
    for patient in set(patients):
        own = patients == patient
        low, high = _margins(ratios[~own], len(set(lesions[~own])))
        held[own] = (low <= ratios[own]) & (ratios[own] <= high)
    factors = np.exp(_margins(ratios, len(set(lesions)))).T
    for size, (low, high), share in zip(_SIZES, factors, held.mean(axis=0), strict=True):
        what = f"Intervals that hold the {size} {how} (× {low:.2f} to {high:.2f})"
        yield Figure(what, single(share), data, len(set(patients)), Used.PARTLY, ".0%")


def _margins(ratios: np.ndarray, lesions: int) -> np.ndarray:
    """Student's prediction interval about no error, so that a bias widens it on both sides.

    Several marks on one lesion count as one observation. Errors have heavier tails than Student
    allows, so the interval is never narrower than the conformal one.
    """
    reach = stats.t.ppf(0.95, lesions) * np.sqrt(np.mean(ratios**2, axis=0) * (1 + 1 / lesions))
    level = min(0.9 * (1 + 1 / lesions), 1)
    reach = np.maximum(reach, np.quantile(np.abs(ratios), level, axis=0))
    return np.array([-reach, reach])
