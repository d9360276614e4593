"""Loads a study's series and brings them, motion corrected where that helps, to one grid."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from pipelines.arrays import Floats, Values
from pipelines.habitat.method.maps import Maps, enhancement_fraction, fat_fraction, fit_adc
from pipelines.habitat.method.motion import Motion
from pipelines.habitat.series import HabitatSeries
from pipelines.imaging import Grid, Mask, Stack, Volume, resample
from pipelines.parallel import in_threads

_SURROUNDINGS_MM = 45
"""A limb or an abdomen is rigid only locally, so only this much around the tumour is matched."""
_VOXELS_MATCHED = 250_000
_DIFFUSION, _DIXON, _POST, _PRE = "diffusion", "Dixon", "post-contrast", "pre- to post-contrast"


@dataclass(frozen=True)
class Scans:
    """Each stack's values as the scanner made them."""

    series: HabitatSeries
    reference: Volume
    measured: tuple[Volume, ...]
    """In the order of `Series.measured`."""

    @classmethod
    def load(cls, series: HabitatSeries) -> Scans:
        load = cache(Stack.load)
        return cls(series, load(series.reference), tuple(map(load, series.measured)))

    def maps_of(self, signals: Sequence[Values]) -> Maps:
        """`signals` are in the order of `measured`, for the same voxels."""
        *diffusion, water, fat, pre, post = signals
        return Maps(
            self.adc_of(diffusion), fat_fraction(water, fat), enhancement_fraction(pre, post)
        )

    def mixing(self, signals: Sequence[Values]) -> list[Values]:
        """Values that blend in proportion to a voxel's tissues. A scanner's ADC, which does so
        only roughly, counts less in fat, where it is noise."""
        *diffusion, water, fat, pre, post = signals
        if self.series.is_fitted:
            return [diffusion[0], diffusion[-1], water, fat, pre, post]
        return [diffusion[0] * (1 - fat_fraction(water, fat)), water, fat, pre, post]

    def adc_of(self, diffusion: Sequence[Values]) -> Values:
        series = self.series
        return fit_adc(diffusion, series.b_values) if series.is_fitted else diffusion[0]


@dataclass(frozen=True)
class Aligned:
    """A study's series, placed where their anatomy lies in the reference."""

    scans: Scans
    volumes: tuple[Volume, ...]
    """`scans.measured`, each placed where its anatomy lies in the reference."""
    motions: tuple[Motion, ...] = ()

    @property
    def why_failed(self) -> str | None:
        failed = next((motion.name for motion in self.motions if motion.failed), None)
        return failed and f"The series could not be aligned ({failed})."

    def signals_on(self, grid: Grid) -> list[Values]:
        """NaN outside a series. Signals, unlike maps, mix linearly, so they are interpolated."""
        return [resample(volume, grid, outside=np.nan).values for volume in self.volumes]

    def blur_mm(self) -> Floats:
        """The size of the coarsest voxel along the reference's slices, rows and columns."""
        axes = _steps_mm(self.scans.reference.grid)
        axes /= np.linalg.norm(axes, axis=1, keepdims=True)
        sizes = [np.linalg.norm(_steps_mm(one.grid) @ axes.T, axis=0) for one in self.volumes]
        return np.asarray(np.max(sizes, axis=0))


def align(scans: Scans, around: Mask, *, correct_motion: bool = True) -> Aligned:
    """Registers each series to the reference around a tumour."""
    if not correct_motion:
        return Aligned(scans, scans.measured)
    *diffusion, water, fat, pre, post = scans.measured
    near = scans.reference.cropped(around.box_with(_SURROUNDINGS_MM))
    volume_mm3 = near.values.size * np.prod(near.grid.spacing_mm)
    finest_mm = max(2.0, float(np.cbrt(volume_mm3 / _VOXELS_MATCHED)))
    # For each, what stays, then what is matched to it, then what must move with that.
    pairs = {_DIFFUSION: (near, *diffusion), _POST: (near, post)}
    if pre is not scans.reference:
        pairs[_PRE] = (_part_near(post, near.grid) or post, pre)
    if water is not pre and water is not post:
        pairs[_DIXON] = (near, water, fat)
    found: dict[str, Motion] = {}

    def register(name: str) -> None:
        fixed, *volumes = pairs[name]
        moving = _part_near(volumes[0], near.grid)
        if moving and not any(one is scans.reference for one in volumes):
            found[name] = Motion.between(name, fixed, moving, finest_mm)

    def moved(volume: Volume, name: str) -> Volume:
        return found[name].corrected(volume) if name in found else volume

    in_threads(register, pairs)
    # Enhancement is a difference, so these two are matched to each other and then move as one.
    placed_pre = pre if pre is scans.reference else moved(moved(pre, _PRE), _POST)
    placed_post = moved(post, _POST)
    dixon_grid = (
        placed_pre if water is pre else placed_post if water is post else moved(water, _DIXON)
    ).grid
    volumes = (
        *(moved(volume, _DIFFUSION) for volume in diffusion),
        *(Volume(volume.values, dixon_grid) for volume in (water, fat)),
        placed_pre,
        placed_post,
    )
    return Aligned(scans, volumes, tuple(found[name] for name in pairs if name in found))


def _part_near(volume: Volume, grid: Grid) -> Volume | None:
    """The part of a volume that a grid covers; None if that is too little to match."""
    corners = np.indices((2, 2, 2)).reshape(3, -1).T * np.subtract(grid.shape, 1)
    at = volume.grid.to_index(grid.to_patient(corners))
    ends = np.clip([at.min(axis=0) - 1, at.max(axis=0) + 3], 0, volume.grid.shape).astype(int)
    return volume.cropped(tuple(map(slice, *ends))) if (ends[1] - ends[0] >= 3).all() else None


def _steps_mm(grid: Grid) -> Floats:
    return np.stack([grid.normal * grid.spacing_mm[0], grid.row_step_mm, grid.column_step_mm])
