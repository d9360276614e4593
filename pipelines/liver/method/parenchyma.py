"""Finds the liver well enough to tell whether a region lies in it, and what lies beside it."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from pipelines.arrays import Flags, Values
from pipelines.liver.method.survey import BONE_HU, Survey

_ORGAN_HU = (-5, 170)
"""From severe steatosis to the portal phase."""
_TOLERANCE_HU = 20
_PARENCHYMA_HU = 10
_MIN_AREA_MM2 = 3500
_NEARBY_ML = 20
_MIN_NEARBY_ML = 1
_IN_PLANE = np.pad(ndimage.generate_binary_structure(2, 1)[None], ((1, 1), (0, 0), (0, 0)))


@dataclass(frozen=True, eq=False)
class UniformTissue:
    """A large, even stretch of soft tissue."""

    survey: Survey
    level_hu: float
    voxels: Flags
    """With whatever it encloses."""
    plain: Flags
    """Away from its edge, its vessels and every lesion."""

    def share_around(self, region: Flags) -> float:
        """How much of what borders the region, within its slices, is this tissue."""
        if not region.any():
            return 0.0
        shell = ndimage.maximum_filter(
            self._with_its_like(region), (1, 7, 7)
        ) & ~ndimage.maximum_filter(region, (1, 3, 3))
        shell &= ~self._with_its_like(region)
        return float(self.voxels[shell].mean()) if shell.any() else 0.0

    def _with_its_like(self, region: Flags) -> Flags:
        """A sample drawn well inside a large lesion is bordered only by more of the lesion."""
        hu = self.survey.smooth_hu
        own_hu = float(np.median(hu[region]))
        if abs(own_hu - self.level_hu) < _TOLERANCE_HU or own_hu < -20:
            return region
        alike = ndimage.minimum_filter(np.abs(hu - own_hu) < _PARENCHYMA_HU, (1, 3, 3))
        parts = ndimage.label(alike | region, _IN_PLANE)[0]
        return np.isin(parts, np.unique(parts[region]))

    def nearby_hu(self, region: Flags) -> float | None:
        """The median of the nearest 20 mL of plain tissue."""
        spacing_mm = self.survey.grid.spacing_mm
        voxel_ml = np.prod(spacing_mm) / 1000
        points = np.argwhere(self.plain)
        if len(points) * voxel_ml < _MIN_NEARBY_ML or not region.any():
            return None
        distances = np.square((points - np.argwhere(region).mean(axis=0)) * spacing_mm).sum(axis=1)
        nearest = points[np.argsort(distances, kind="stable")[: int(_NEARBY_ML / voxel_ml) + 1]]
        return float(np.median(self.survey.hu[tuple(nearest.T)]))


def find_liver(survey: Survey, lesions: Flags) -> UniformTissue | None:
    """The largest even organ on the patient's right, if it is one-sided and lies within ribs."""
    soft = _soft(survey)
    fullness = ndimage.uniform_filter(soft.astype(np.float32), survey.window(25, 50, 50))
    unmarked = ndimage.uniform_filter(
        (soft & ~lesions).astype(np.float32), survey.window(0, 20, 20)
    )
    score = fullness * unmarked * (survey.trunk & (survey.offsets_mm[1] < -30))
    if score.max() < 0.6:
        return None
    tissue = _tissue_at(survey, (score > 0.97 * score.max()) & ~lesions, lesions)
    return tissue if tissue and _is_liver(tissue) else None


def tissue_around(survey: Survey, region: Flags, lesions: Flags) -> UniformTissue | None:
    """Whatever even soft tissue borders the region, for when no liver is recognised."""
    border = ndimage.maximum_filter(region, (1, 11, 11)) & ~ndimage.maximum_filter(
        lesions, (1, 3, 3)
    )
    return _tissue_at(survey, border & _soft(survey), lesions)


def _soft(survey: Survey) -> Flags:
    return np.asarray((survey.smooth_hu > _ORGAN_HU[0]) & (survey.smooth_hu < _ORGAN_HU[1]))


def _tissue_at(survey: Survey, seeds: Flags, lesions: Flags) -> UniformTissue | None:
    hu, apart, box = (
        survey.smooth_hu,
        ~ndimage.maximum_filter(lesions, (1, 5, 5)),
        survey.window(0, 15, 15),
    )
    if not seeds.any():
        return None
    level_hu = float(np.median(hu[seeds]))
    # The seeds may lie in an unmarked tumour, so the level is taken again from all that was found.
    for _ in range(2):
        alike = np.abs(hu - level_hu) < _TOLERANCE_HU
        # Eroding cuts the thin bridges to the body wall and to the neighbouring organs.
        inner = ndimage.uniform_filter(alike.astype(np.float32), box) > 0.9
        parts = ndimage.label(inner)[0]
        counts = np.bincount(parts[ndimage.maximum_filter(seeds, (1, 7, 7)) & inner], minlength=1)
        inner = (parts == counts.argmax()) & inner
        if not (inner & apart).any():
            return None
        level_hu = _mode(hu[inner & apart])
    voxels = ndimage.binary_fill_holes(ndimage.maximum_filter(inner, box), _IN_PLANE)
    plain = inner & apart & (np.abs(hu - level_hu) < _PARENCHYMA_HU)
    return UniformTissue(survey, level_hu, voxels, plain)


def _mode(values: Values) -> float:
    lowest = np.floor(values.min())
    counts = np.bincount(np.rint(values - lowest).astype(int)).astype(float)
    return float(lowest + ndimage.gaussian_filter1d(counts, 1.5, mode="constant").argmax())


def _is_liver(tissue: UniformTissue) -> bool:
    survey = tissue.survey
    _, row_mm, column_mm = survey.grid.spacing_mm
    left_mm = np.broadcast_to(survey.offsets_mm[1], survey.trunk.shape)
    right = tissue.voxels & (left_mm < 0)
    areas = right.sum(axis=(1, 2))
    if areas.max() * row_mm * column_mm < _MIN_AREA_MM2:
        return False
    # Muscles and the brain are as large on the left.
    broad = areas > areas.max() / 2
    columns = left_mm[0]
    mirrored = np.abs(columns[:, None] + columns).argmin(axis=1)
    alike = np.abs(survey.smooth_hu[broad] - tissue.level_hu) < _TOLERANCE_HU
    alike = ndimage.minimum_filter(alike, (1, 3, 3))
    is_one_sided = alike[..., mirrored][right[broad]].mean() < 0.7 * alike[right[broad]].mean()
    # A limb's bone lies within its muscles; ribs lie outside the liver.
    flank_mm = np.percentile(left_mm[right.any(axis=0)], 15)
    bone = (survey.hu[broad] > BONE_HU) & survey.trunk & (left_mm < flank_mm)
    return bool(is_one_sided and bone.any())
