"""The attenuation of organs away from their edges, and whether a region lies in the liver."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from pipelines.arrays import Flags, Values
from pipelines.liver.anatomy.network import SPACING_MM
from pipelines.liver.anatomy.survey import VOXEL_ML, Survey

_VESSEL_HU = 15
_SAME_HU = 6
_NEARBY_ML = 20
_LEAST_ML = 2
_EVEN_HU = 10
_LEAST_EVEN_SHARE = 0.7


@dataclass(frozen=True, eq=False)
class Parenchyma:
    """The liver's own tissue, without its rim, its vessels and the known lesions."""

    hu: Values
    voxels: Flags
    mean_hu: float
    is_even: bool
    """Whether most of the liver is like it, as it is not with a large unmarked tumour."""

    @classmethod
    def of(cls, survey: Survey, lesions: Flags | None = None) -> Parenchyma | None:
        """None if too little is left to measure."""
        inner = _inner(survey.liver)
        if lesions is not None:
            inner &= ~ndimage.maximum_filter(lesions, (3, 5, 5))
        if inner.sum() * VOXEL_ML < _LEAST_ML:
            return None
        fine = ndimage.uniform_filter(survey.hu, (1, 3, 3))
        plain = inner & (np.abs(fine - _regional(fine, inner)) < _VESSEL_HU)
        plain = plain if plain.any() else inner
        # Without its vessels and noise, a tumour only 10 HU darker stands apart.
        regional = _regional(fine, plain)
        away_hu = np.abs(regional - _brightest_mode(regional[plain]))
        voxels = plain & (away_hu <= max(_SAME_HU, away_hu[plain].min()))
        is_even = bool((away_hu[inner] < _EVEN_HU).mean() >= _LEAST_EVEN_SHARE)
        return cls(survey.hu, voxels, float(survey.hu[voxels].mean(dtype=float)), is_even)

    def nearby_hu(self, region: Flags) -> float:
        """The median of the 20 mL nearest to a region."""
        points = np.argwhere(self.voxels)
        distances = np.square((points - np.argwhere(region).mean(axis=0)) * SPACING_MM).sum(axis=1)
        nearest = points[np.argsort(distances, kind="stable")[: int(_NEARBY_ML / VOXEL_ML)]]
        return float(np.median(self.hu[tuple(nearest.T)]))


def spleen_hu(survey: Survey) -> float | None:
    """The median away from its edge, if enough of it is seen."""
    inner = _inner(survey.spleen)
    return float(np.median(survey.hu[inner])) if inner.sum() * VOXEL_ML >= 5 else None


def aorta_hu(survey: Survey) -> float | None:
    """The median of its lumen at the level of the liver."""
    lumen = ndimage.binary_erosion(survey.aorta, ndimage.generate_binary_structure(2, 1)[None])
    lumen &= survey.liver.any(axis=(1, 2), keepdims=True)
    return float(np.median(survey.hu[lumen])) if lumen.sum() * VOXEL_ML >= 0.5 else None


def lies_in_liver(survey: Survey, region: Flags) -> bool:
    """Whether the liver holds most of a region, or surrounds it and it is not the gallbladder."""
    if not region.any() or survey.gallbladder[region].mean() > 1 / 3:
        return False
    if survey.liver[region].mean() >= 0.5:
        return True
    shell = ndimage.maximum_filter(region, (1, 7, 7)) & ~ndimage.maximum_filter(region, (1, 3, 3))
    return bool(survey.liver[shell].sum() > shell.sum() / 2)


def _inner(organ: Flags) -> Flags:
    """At least 5 mm deep."""
    return np.asarray(ndimage.minimum_filter(organ, (3, 5, 5)))


def _regional(values: Values, voxels: Flags) -> Values:
    """The mean of those voxels within about 8 mm."""
    weights = voxels.astype(np.float32)
    sums, counts = (ndimage.uniform_filter(one, (3, 7, 7)) for one in (values * weights, weights))
    return np.asarray(sums / np.maximum(counts, 1e-3))


def _brightest_mode(values: Values) -> float:
    """A tumour may outweigh the parenchyma, but is darker or else too uneven to make a peak."""
    lowest = np.floor(values.min())
    counts = np.bincount(np.rint(values - lowest).astype(int)).astype(float)
    counts = ndimage.gaussian_filter1d(counts, 1.2, mode="constant")
    is_high = counts > counts.max() / 2
    peak_hu = lowest + np.flatnonzero(is_high & (counts == ndimage.maximum_filter1d(counts, 5)))[-1]
    # Where the two merge into a plateau, the parenchyma is half a peak's width below its end.
    end_hu = lowest + np.flatnonzero(is_high)[-1]
    return float(max(peak_hu, end_hu - max(4, 0.07 * end_hu)))
