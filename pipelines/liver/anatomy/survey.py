"""The organs of one CT on coarse axial slices, and whether the liver's outline can be trusted."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from pipelines.arrays import Flags, Floats, Values
from pipelines.imaging import Grid, Mask, Volume
from pipelines.liver.anatomy.axial import (
    averaged_onto,
    axial_grid,
    corners_mm,
    mask_on,
    share_on,
)
from pipelines.liver.anatomy.network import SPACING_MM, WINDOW_HU, Organ, organ_shares

VOXEL_ML = float(np.prod(SPACING_MM)) / 1000
NOT_FOUND = "No liver was found"

_LEAST_ML = 60
_WHOLE_ML = (350, 7000)
_MOST_DOUBT = 0.3
_MOST_DOUBT_OF_OUTLINE = 0.2
"""Up to the other limit, the organ is the liver and its attenuation holds, but not its border."""
_LIVER_HU = (-40, 230)
_MOST_MISSING = 0.02
_MOST_SIDE_MM2 = 3000
_IN_PLANE = np.pad(ndimage.generate_binary_structure(2, 1)[None], ((1, 1), (0, 0), (0, 0)))


@dataclass(frozen=True, eq=False)
class Survey:
    """The part of a CT around its liver."""

    hu: Values
    grid: Grid
    shares: Values
    """(organ, slice, row, column): the network's probability, or what an outline fills."""
    scanned: Grid
    """The series' own grid."""
    is_outlined: bool
    """Whether the study gave the liver's outline."""

    @classmethod
    def of(cls, volume: Volume, outlines: Mapping[Organ, Mask] | None = None) -> Survey:
        """Find the organs. `outlines`, on the volume's grid, overrule the network."""
        outlines = outlines or {}
        body = _body(averaged_onto(volume, axial_grid(corners_mm(volume.grid), SPACING_MM)))
        span, shares = organ_shares(body.values)
        if Organ.LIVER in outlines:
            whole = np.zeros((len(Organ), *body.grid.shape), np.float32)
            whole[:, span] = shares
            span, shares = slice(None), whole
        body = body.cropped((span, slice(None), slice(None)))
        for organ, mask in outlines.items():
            shares[organ] = share_on(body.grid, mask).values
        return cls(body.values.copy(), body.grid, shares, volume.grid, Organ.LIVER in outlines)

    @cached_property
    def liver(self) -> Flags:
        """With its tumours and vessels."""
        voxels = self.shares[Organ.LIVER] > 0.5
        return np.asarray(ndimage.binary_fill_holes(_main_parts(voxels), _IN_PLANE))

    @cached_property
    def spleen(self) -> Flags:
        return _main_parts(self.shares[Organ.SPLEEN] > 0.5)

    @cached_property
    def aorta(self) -> Flags:
        return _main_parts(self.shares[Organ.AORTA] > 0.5)

    @property
    def gallbladder(self) -> Flags:
        return np.asarray(self.shares[Organ.GALLBLADDER] > 0.5)

    @cached_property
    def doubt(self) -> float:
        """The volume near the liver that the network is unsure of, as a share of the liver's."""
        unsure = np.abs(self.shares[Organ.LIVER] - 0.5) < 0.35
        # Any border leaves a line of such voxels, so only patches count.
        patches = ndimage.maximum_filter(ndimage.minimum_filter(unsure, (1, 3, 3)), (1, 3, 3))
        patches &= ndimage.maximum_filter(self.liver, (9, 25, 25))
        return float(patches.sum() / max(self.liver.sum(), 1))

    @property
    def has_sure_border(self) -> bool:
        return self.is_outlined or self.doubt <= _MOST_DOUBT_OF_OUTLINE

    @cached_property
    def why_no_liver(self) -> str | None:
        """Why nothing may be said of the liver, as a sentence without its full stop."""
        if self.is_outlined and self.liver.any():
            return None
        volume_ml = self.liver.sum() * VOXEL_ML
        if volume_ml < _LEAST_ML:
            return NOT_FOUND
        if (
            self.doubt > _MOST_DOUBT
            or not _LIVER_HU[0] < np.median(self.hu[self.liver]) < _LIVER_HU[1]
            or not (self.is_cut_off or _WHOLE_ML[0] < volume_ml < _WHOLE_ML[1])
        ):
            return "The liver could not be outlined with confidence"
        return None if self._lies_as_usual() else "The liver was not found in its usual place"

    def _lies_as_usual(self) -> bool:
        """Beside an aorta, and mostly to the right of it and before it."""
        beside = self.aorta[self.liver.any(axis=(1, 2))]
        if beside.any(axis=(1, 2)).mean() < 0.4:
            return False
        offset = np.subtract(ndimage.center_of_mass(beside), ndimage.center_of_mass(self.liver))
        _, behind_mm, left_mm = offset * SPACING_MM
        return bool(left_mm > 0 and behind_mm > -left_mm)

    @cached_property
    def is_cut_off(self) -> bool:
        """Whether the liver goes on beyond the series' ends or its field of view."""
        slices = self.scanned.to_index(self.grid.to_patient(np.argwhere(self.liver)))[:, 0]
        depths_mm = slices * self.scanned.spacing_mm[0]
        length_mm = (self.scanned.shape[0] - 1) * self.scanned.spacing_mm[0]
        missing = sum(_share_beyond(away_mm) for away_mm in (depths_mm, length_mm - depths_mm))
        # The body wall parts a whole liver from the air around the patient.
        air = np.pad(self.hu < -950, ((0, 0), (1, 1), (1, 1)), constant_values=True)
        parts = ndimage.label(air, _IN_PLANE)[0]
        outside = ndimage.maximum_filter(parts == parts[:, :1, :1], (1, 5, 5))[:, 1:-1, 1:-1]
        side_mm2 = np.count_nonzero(outside & self.liver) * SPACING_MM[0] * SPACING_MM[1]
        return bool(missing > _MOST_MISSING or side_mm2 > _MOST_SIDE_MM2)

    def mask_of(self, organ: Organ) -> Mask:
        """The liver or the spleen, on the series' own grid."""
        voxels = self.liver if organ is Organ.LIVER else self.spleen
        share = self.shares[organ]
        share = np.where(voxels == (share > 0.5), share, voxels).astype(np.float32)
        return mask_on(self.scanned, Volume(share, self.grid))

    def voxels_of(self, mask: Mask) -> Flags:
        """Where a mask of the series lies. However small, it has a voxel if it is in view."""
        share = share_on(self.grid, mask).values
        return np.asarray((share > 0) & (share >= min(0.3, share.max())))


def _share_beyond(away_mm: Floats) -> float:
    """How much of the liver lies past an end, were it to go on narrowing as it does there.

    `away_mm` is each of its voxels' distance from the end slice.
    """
    last, inner = (np.mean(np.abs(away_mm - at - 2.4) < 2.5) for at in (0, 10))
    narrowing = max((inner - last) / 2, last / 12, 1e-9)
    return float(last**2 / (2 * narrowing))


def _body(volume: Volume) -> Volume:
    """Without the air around the patient, which would only cost time."""
    solid = ndimage.minimum_filter(volume.values[::2].max(axis=0) > WINDOW_HU[0] + 10, 5)
    if (body := Mask.of(solid[None], volume.grid)).is_empty:
        return volume
    return volume.cropped((slice(None), *body.box_with(15)[1:]))


def _main_parts(voxels: Flags) -> Flags:
    """The largest part, and any that is a fifth as large: a short stack may show two lobes."""
    parts, count = ndimage.label(voxels)
    sizes = np.bincount(parts[voxels], minlength=count + 1)
    return np.asarray((sizes > sizes.max() / 5)[parts])
