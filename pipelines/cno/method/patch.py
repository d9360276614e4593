"""A set of voxels that carries its own position, so that it can be laid on either visit."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from pipelines.arrays import Flags, Floats
from pipelines.imaging import Grid, Mask
from pipelines.imaging.processing.raster import affine, apply, translation
from pipelines.imaging.processing.resampling import resample_mask

_TOUCHING_MM = 3.0


@dataclass(frozen=True, eq=False)
class Patch:
    """Voxels, never none, and the transform from their indices to the patient."""

    flags: Flags
    to_mm: Floats

    @classmethod
    def of(cls, flags: Flags, to_mm: Floats) -> Patch:
        (box,) = ndimage.find_objects(flags.view(np.uint8))
        return cls(flags[box], to_mm @ translation([side.start for side in box]))

    @classmethod
    def of_mask(cls, mask: Mask) -> Patch:
        return cls(mask.voxels, affine(mask.grid.cropped(mask.box)))

    @classmethod
    def ball(cls, centre_mm: Floats, radius_mm: float) -> Patch:
        steps = np.indices((11, 11, 11)) - 5
        to_mm = translation(centre_mm - radius_mm) @ np.diag([radius_mm / 5] * 3 + [1])
        return cls((steps**2).sum(axis=0) <= 25, to_mm)

    @cached_property
    def points_mm(self) -> Floats:
        return apply(self.to_mm, np.argwhere(self.flags))

    @cached_property
    def centre_mm(self) -> Floats:
        return np.asarray(self.points_mm.mean(axis=0))

    @property
    def volume_ml(self) -> float:
        return len(self.points_mm) * float(abs(np.linalg.det(self.to_mm[:3, :3]))) / 1000

    @cached_property
    def extents_mm(self) -> Floats:
        """The diameters of the ellipsoid with the same moments, shortest first."""
        offsets, steps = self.points_mm - self.centre_mm, self.to_mm[:3, :3]
        moments = offsets.T @ offsets / len(offsets) + steps @ steps.T / 12
        return np.asarray(np.sqrt(20 * np.linalg.eigvalsh(moments)))

    @property
    def solidity(self) -> float:
        """How much of that ellipsoid it fills. A curved sheet or a web fills little."""
        return float(self.volume_ml / (np.pi / 6000 * self.extents_mm.prod()))

    def moved(self, transform: Floats) -> Patch:
        return replace(self, to_mm=transform @ self.to_mm)

    def contains(self, points_mm: Floats) -> Flags:
        at = np.round(apply(np.asarray(np.linalg.inv(self.to_mm)), points_mm)).astype(int)
        inside = np.asarray(((at >= 0) & (at < self.flags.shape)).all(axis=-1))
        return np.asarray(inside & self.flags[tuple(np.moveaxis(at * inside[..., None], -1, 0))])

    def touches(self, other: Patch) -> bool:
        """Whether they overlap or lie side by side."""
        apart_mm = np.linalg.norm(self.centre_mm - other.centre_mm)
        if apart_mm > self.extents_mm[2] + other.extents_mm[2]:
            return False
        return self.is_within(_TOUCHING_MM, other) or bool(self.contains(other.points_mm).any())

    def is_within(self, reach_mm: float, other: Patch) -> bool:
        """Whether any voxel lies this near one of the other's."""
        ours, theirs = (one.points_mm[:: len(one.points_mm) // 4000 + 1] for one in (self, other))
        return bool(np.isfinite(KDTree(ours).query(theirs, distance_upper_bound=reach_mm)[0]).any())

    def on(self, grid: Grid) -> Mask:
        """The voxels of `grid` that hold the same volume, as far as the grid covers it."""
        to_mm = self.to_mm @ translation([-1, -1, -1])
        flags = np.pad(self.flags, 1)
        own = Grid.from_steps(flags.shape, to_mm[:3, :3].T, to_mm[:3, 3])
        return resample_mask(Mask.of(flags, own), grid)
