"""Finds a place in the liver on another phase, where breathing has moved it."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from pipelines.arrays import Floats
from pipelines.imaging import Grid, Mask, resample_mask
from pipelines.imaging.processing.raster import Raster, affine, apply, translation
from pipelines.imaging.processing.registration import refine
from pipelines.liver.anatomy.survey import Survey
from pipelines.measuring.diameters import centre_mm

_LEAST_OVERLAP = 0.88


@dataclass(frozen=True, eq=False)
class LiverAlignment:
    """A rigid transform from one series' liver to another's."""

    transform: Floats
    overlap: float
    """The Dice of the two livers after it, where both series reach."""

    @classmethod
    def of(cls, fixed: Survey, moving: Survey) -> LiverAlignment:
        """Starts from the headers' positions and from the livers' centres, and keeps the better."""
        centres_mm = [centre_mm(Mask.of(one.liver, one.grid)) for one in (fixed, moving)]
        starts = (np.eye(4), translation(centres_mm[1] - centres_mm[0]))
        target, source = (
            _around_liver(fixed),
            Raster(moving.hu.clip(-200, 250), affine(moving.grid)),
        )
        transform = max(starts, key=lambda start: overlap_of(fixed, moving, start))
        for voxel_mm in (10, 5, 2.5):
            transform = refine(target.coarser(voxel_mm), source.coarser(voxel_mm), transform)
        return cls(transform, overlap_of(fixed, moving, transform))

    @property
    def is_good(self) -> bool:
        return self.overlap >= _LEAST_OVERLAP

    def moved(self, mask: Mask, grid: Grid) -> Mask:
        """The mask on the other series' grid, shifted but not turned, to keep its slices."""
        middle_mm, own = centre_mm(mask), mask.grid.cropped(mask.box)
        shift_mm = apply(self.transform, middle_mm) - middle_mm
        if len(mask.voxels) > 1:
            whole = replace(mask.grid, origins_mm=mask.grid.origins_mm + shift_mm)
            return resample_mask(replace(mask, grid=whole), grid)
        # An area is put on the nearest slice, however thick that is.
        index = grid.to_index(middle_mm + shift_mm)
        shift_mm = grid.to_patient([np.rint(index[0]), *index[1:]]) - middle_mm
        own = replace(
            own, origins_mm=own.origins_mm + shift_mm, lone_thickness_mm=grid.spacing_mm[0]
        )
        return resample_mask(Mask(mask.voxels, own), grid)


def overlap_of(fixed: Survey, moving: Survey, transform: Floats) -> float:
    """The Dice of two livers under a transform, where both series reach."""
    first, second = (
        Raster(one.liver.astype(np.float32), affine(one.grid)) for one in (fixed, moving)
    )
    warped = second.warped(first, transform)
    both = first.values[np.isfinite(warped)].sum() + np.nansum(warped)
    return float(2 * np.nansum(np.minimum(first.values, warped)) / max(both, 1))


def _around_liver(survey: Survey) -> Raster:
    """The ribs and the spine do not move with the liver, so they are left out."""
    near = ndimage.maximum_filter(survey.liver, (5, 7, 7))
    values = np.where(near, survey.hu.clip(-200, 250), np.float32(np.nan))
    return Raster(values, affine(survey.grid)).cropped(Mask.of(near, survey.grid).box)
