"""Loads a study's series and brings them, motion corrected where that helps, to one grid."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from pipelines.arrays import Floats, Values
from pipelines.habitat.channels import Channels, MapKind
from pipelines.habitat.method.contrast import ordered_by_images
from pipelines.habitat.method.maps import Maps, enhancement_fraction, fat_fraction, fit_adc
from pipelines.habitat.method.motion import Motion
from pipelines.habitat.series import HabitatSeries
from pipelines.imaging import Grid, Mask, Stack, Volume, resample
from pipelines.parallel import in_threads

_SURROUNDINGS_MM = 45
"""A limb or an abdomen is rigid only locally, so only this much around the tumour is matched."""
_VOXELS_MATCHED = 250_000
_DIFFUSION, _DIXON, _POST, _PRE = "diffusion", "Dixon", "post-contrast", "pre- to post-contrast"
_MOVES = {
    _DIFFUSION: MapKind.ADC,
    _DIXON: MapKind.FAT,
    _POST: MapKind.ENHANCEMENT,
    _PRE: MapKind.ENHANCEMENT,
}


@dataclass(frozen=True)
class Scans:
    """Each stack's values as the scanner made them."""

    series: HabitatSeries
    """With the T1 scans in the order that their images show."""
    reference: Volume
    measured: Channels[Volume]

    @classmethod
    def load(cls, series: HabitatSeries) -> Scans:
        load = cache(Stack.load)
        if series.measured.t1:
            t1 = ordered_by_images(*series.measured.t1, rivals=series.rivals, load=load)
            series = replace(series, measured=replace(series.measured, t1=t1))
        return cls(series, load(series.reference), series.measured.each(load))

    def maps_of(self, signals: Channels[Values]) -> Maps:
        """`signals` are of the same voxels. A map that has none is NaN."""
        absent = np.full_like(next(iter(signals)), np.nan)
        return Maps(
            self.adc_of(signals.diffusion) if signals.diffusion else absent,
            fat_fraction(*signals.dixon) if signals.dixon else absent,
            enhancement_fraction(*signals.t1) if signals.t1 else absent,
        )

    def mixing(self, signals: Channels[Values]) -> list[Values]:
        """Values that blend in proportion to a voxel's tissues. A scanner's ADC, which does so
        only roughly, counts less in fat, where it is noise."""
        diffusion = signals.diffusion
        if len(diffusion) > 1:
            diffusion = diffusion[0], diffusion[-1]
        elif diffusion and signals.dixon:
            diffusion = (diffusion[0] * (1 - fat_fraction(*signals.dixon)),)
        return [*diffusion, *signals.dixon, *signals.t1]

    def adc_of(self, diffusion: Sequence[Values]) -> Values:
        series = self.series
        return fit_adc(diffusion, series.b_values) if series.is_fitted else diffusion[0]


@dataclass(frozen=True)
class Aligned:
    """A study's series, placed where their anatomy lies in the reference."""

    scans: Scans
    volumes: Channels[Volume]
    """`scans.measured`, each placed where its anatomy lies in the reference."""
    motions: tuple[Motion, ...] = ()

    @property
    def failures(self) -> dict[MapKind, str]:
        """Why a map's series could not be aligned."""
        failed = (motion.name for motion in self.motions if motion.failed)
        return {_MOVES[name]: f"The series could not be aligned ({name})." for name in failed}

    def signals_on(self, grid: Grid) -> Channels[Values]:
        """NaN outside a series. Signals, unlike maps, mix linearly, so they are interpolated."""
        return self.volumes.each(lambda volume: resample(volume, grid, outside=np.nan).values)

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
    diffusion, dixon, t1 = scans.measured.diffusion, scans.measured.dixon, scans.measured.t1
    near = scans.reference.cropped(around.box_with(_SURROUNDINGS_MM))
    volume_mm3 = near.values.size * np.prod(near.grid.spacing_mm)
    finest_mm = max(2.0, float(np.cbrt(volume_mm3 / _VOXELS_MATCHED)))
    # For each, what stays, then what is matched to it, then what must move with that.
    pairs = {_DIFFUSION: (near, *diffusion)} if diffusion else {}
    if t1:
        pairs[_POST] = (near, t1[1])
    if t1 and t1[0] is not scans.reference:
        pairs[_PRE] = (part_near(t1[1], near.grid) or t1[1], t1[0])
    if dixon and dixon[0] not in t1:
        pairs[_DIXON] = (near, *dixon)
    found: dict[str, Motion] = {}

    def register(name: str) -> None:
        fixed, *volumes = pairs[name]
        moving = part_near(volumes[0], near.grid)
        if moving and not any(one is scans.reference for one in volumes):
            found[name] = Motion.between(name, fixed, moving, finest_mm)

    def moved(volume: Volume, name: str) -> Volume:
        return found[name].corrected(volume) if name in found else volume

    in_threads(register, pairs)
    placed = {volume: moved(volume, _POST) for volume in t1}
    if _PRE in pairs:
        # Enhancement is a difference, so these two are matched to each other and move as one.
        placed[t1[0]] = moved(moved(t1[0], _PRE), _POST)
    elif t1:
        placed[t1[0]] = t1[0]
    if dixon:
        grid = (placed.get(dixon[0]) or moved(dixon[0], _DIXON)).grid
        dixon = tuple(Volume(volume.values, grid) for volume in dixon)
    diffusion = tuple(moved(volume, _DIFFUSION) for volume in diffusion)
    volumes = Channels(diffusion, dixon, tuple(placed.values()))
    return Aligned(scans, volumes, tuple(found[name] for name in pairs if name in found))


def part_near(volume: Volume, grid: Grid) -> Volume | None:
    """The part of a volume that a grid covers; None if that is too little to match."""
    corners = np.indices((2, 2, 2)).reshape(3, -1).T * np.subtract(grid.shape, 1)
    at = volume.grid.to_index(grid.to_patient(corners))
    ends = np.clip([at.min(axis=0) - 1, at.max(axis=0) + 3], 0, volume.grid.shape).astype(int)
    return volume.cropped(tuple(map(slice, *ends))) if (ends[1] - ends[0] >= 3).all() else None


def _steps_mm(grid: Grid) -> Floats:
    return np.stack([grid.normal * grid.spacing_mm[0], grid.row_step_mm, grid.column_step_mm])
