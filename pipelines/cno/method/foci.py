"""Bright foci in one image: their outline, their shape, and whether they seem to lie in bone."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage

from pipelines.arrays import Flags, Floats, Values
from pipelines.cno.method import rule
from pipelines.cno.method.scan import NormalisedScan, sample, window
from pipelines.imaging.processing.raster import Raster, apply, translation

Box = tuple[slice, ...]

BLUR_MM = 2.5
_CORTEX_REACH_MM = 30.0
_RAYS = 16
_STEPS = np.array(list(np.ndindex(5, 5, 5)))[:62] - 2
_AXES = _STEPS / np.linalg.norm(_STEPS, axis=1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Patch:
    """A set of voxels that carries its own position, so it can be laid on any raster."""

    flags: Flags
    to_mm: Floats
    span_mm: float = 0.0
    """The length of the structure that it was cut from, thin parts included."""

    @classmethod
    def of(cls, flags: Flags, to_mm: Floats) -> Patch:
        (box,) = ndimage.find_objects(flags.view(np.uint8))
        return cls(flags[box], to_mm @ translation([side.start for side in box]))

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

    @cached_property
    def thickness_mm(self) -> float:
        """The moments overstate a curved sheet, so the widest disc in any slice also bounds it."""
        spacing_mm = np.linalg.norm(self.to_mm[:3, :3], axis=0)
        padded = np.pad(self.flags, ((0, 0), (1, 1), (1, 1)))
        radius_mm = ndimage.distance_transform_edt(padded, (1e3, *spacing_mm[1:])).max()
        return float(min(2 * radius_mm, self.extents_mm[0]))

    @cached_property
    def is_lesion_shaped(self) -> bool:
        """Not a speck, a web, a tube like a vessel, or a sheet like fluid or a growth plate."""
        if self.volume_ml < rule.MIN_VOLUME_ML:
            return False
        if self.volume_ml < rule.MIN_SOLIDITY * np.pi / 6000 * self.extents_mm.prod():
            return False
        shadows = [self.flags.any(axis=axis).sum() for axis in range(3)]
        spacing_mm = np.linalg.norm(self.to_mm[:3, :3], axis=0)
        mean_mm = float((spacing_mm * len(self.points_mm) / shadows).min())
        flat_ratio = rule.SLENDER_RATIO if mean_mm < rule.FLAT_MM else rule.SHEET_RATIO
        if self.extents_mm[1] > flat_ratio * mean_mm:
            return False
        return self.thickness_mm >= (rule.SLENDER_MM if self.is_slender else rule.MIN_THICKNESS_MM)

    @property
    def is_slender(self) -> bool:
        return bool(max(self.extents_mm[2], self.span_mm) > rule.SLENDER_RATIO * self.thickness_mm)

    def touches(self, other: Patch) -> bool:
        gap_mm = np.linalg.norm(self.centre_mm - other.centre_mm)
        return bool(
            gap_mm < self.extents_mm[2] + other.extents_mm[2]
            and (self.contains(other.points_mm).any() or other.contains(self.points_mm).any())
        )

    def moved(self, transform: Floats) -> Patch:
        return replace(self, to_mm=transform @ self.to_mm)

    def contains(self, points_mm: Floats) -> Flags:
        at = np.round(apply(np.asarray(np.linalg.inv(self.to_mm)), points_mm)).astype(int)
        inside = np.asarray(((at >= 0) & (at < self.flags.shape)).all(axis=-1))
        return np.asarray(inside & self.flags[tuple(np.moveaxis(at * inside[..., None], -1, 0))])

    def on(self, raster: Raster, margin_mm: float = 0.0) -> tuple[Box, Flags]:
        """A box of `raster` around the patch, which may be empty, and the patch within it."""
        box = box_around(raster, self.points_mm, margin_mm)
        crop = raster.cropped(box)
        ours = Raster(np.pad(self.flags, 1).astype(np.float32), self.to_mm @ translation([-1] * 3))
        return box, ours.warped(crop, np.eye(4)) >= 0.45


def box_around(raster: Raster, points_mm: Floats, margin_mm: float) -> Box:
    """Returns the box of a raster that holds the points with a margin."""
    at = apply(raster.to_index, np.atleast_2d(points_mm))
    margin = margin_mm / raster.spacing_mm + 1
    low = np.clip(np.round(at.min(axis=0) - margin).astype(int), 0, raster.values.shape)
    high = np.clip(np.round(at.max(axis=0) + margin).astype(int) + 1, 0, raster.values.shape)
    return tuple(slice(int(a), int(b)) for a, b in zip(low, high, strict=True))


def blurred(raster: Raster) -> Values:
    """Smoothed to the scale of a small lesion, over the voxels that the scan covers."""
    sigmas = np.sqrt(np.maximum((BLUR_MM / raster.spacing_mm) ** 2 - 1 / 12, 0.01))
    known = np.isfinite(raster.values)
    total = ndimage.gaussian_filter(np.nan_to_num(raster.values), sigmas, truncate=2.5)
    if known.all():
        return np.asarray(total)
    weight = ndimage.gaussian_filter(known.astype(np.float32), sigmas, truncate=2.5)
    return np.where(known, total / weight.clip(1e-3), np.float32(np.nan))


def grow(raster: Raster, seed_mm: Floats, *, background: float | None = None) -> Patch | None:
    """Grows a patch from a seed.

    What is over half as bright as the seed and joined to it by more than a thin bridge.
    """
    near = raster.cropped(box_around(raster, seed_mm, 2.0))
    if not near.values.size:
        return None
    size = tuple(max(n, 3) if axis else 1 for axis, n in enumerate(window(raster, 4.0)))
    level = ndimage.uniform_filter(np.nan_to_num(near.values), size, mode="nearest")
    peak, peak_mm = level.max(), apply(near.to_mm, np.unravel_index(level.argmax(), level.shape))
    for reach_mm in (18.0, 45.0, 120.0):
        crop = raster.cropped(box_around(raster, peak_mm, reach_mm))
        values, at = crop.values, tuple(np.round(apply(crop.to_index, peak_mm)).astype(int))
        if background is None:
            usual = np.percentile(values[values > 0.3], 45) if peak > 0.3 else 1.0
            background = float(min(usual, 0.6 * peak))
        bright = values > (background + peak) / 2
        labels, _ = ndimage.label(ndimage.grey_opening(bright, size))
        if not labels[at]:
            return None
        patch = Patch.of(
            ndimage.maximum_filter(labels == labels[at], (1, 3, 3)) & bright, crop.to_mm
        )
        if np.linalg.norm(patch.points_mm - peak_mm, axis=1).max() < reach_mm - 3:
            break
        # What is still thin at this size is a vessel or a sheet, however much farther it runs.
        if patch.thickness_mm < rule.SLENDER_MM or (reach_mm > 20 and not patch.is_lesion_shaped):
            break
    level = ndimage.uniform_filter(np.nan_to_num(values), size, mode="nearest")
    labels, _ = ndimage.label(level > background + 0.35 * (peak - background), np.ones((3, 3, 3)))
    whole_mm = np.argwhere(labels == labels[at]) * raster.spacing_mm
    return replace(patch, span_mm=float(np.linalg.norm(np.ptp(whole_mm, axis=0)) / 1.25))


def is_compact(raster: Raster, points_mm: Floats, background: float) -> Flags:
    """Tells whether each peak is still half as high 3 mm away, in every direction of its slice.

    It is a quick test of many peaks at once, most of which are vessels and fluid.
    """
    star = sample(raster, _star(raster, points_mm, np.array([1.0, 3.2]))) - background
    # The peak may be off centre, so opposite directions are averaged.
    across = (star[:, : _RAYS // 2, 1] + star[:, _RAYS // 2 :, 1]) / 2
    return np.asarray(~(across.min(axis=-1) < 0.5 * star[..., 0].mean(axis=-1)))


def is_ridge(smooth: Raster, points_mm: Floats, background: float) -> Flags:
    """Tells whether each peak falls away steeply one way and runs on another."""

    def either_side(length_mm: float) -> Values:
        ends_mm = points_mm[:, None, None] + length_mm * np.stack([_AXES, -_AXES], axis=1)
        return sample(smooth, ends_mm) - np.float32(background)

    height = sample(smooth, points_mm) - background
    steep = either_side(5.5).mean(axis=-1).min(axis=-1) < 0.3 * height
    return np.asarray(steep & (either_side(13.0).mean(axis=-1).max(axis=-1) > 0.55 * height))


def enclosure(scan: NormalisedScan, points_mm: Floats, radius_mm: float = 0.0) -> Floats:
    """For each point, the share of directions in its slice that meet cortex or suppressed marrow,
    which are darker than muscle, and then more tissue or more marrow."""
    lengths_mm = np.arange(2.0, radius_mm + _CORTEX_REACH_MM, scan.fine.spacing_mm[1])
    star_mm = _star(scan.fine, points_mm, lengths_mm)
    rays = sample(scan.fine, star_mm)
    darkest = np.minimum.accumulate(rays, axis=-1)
    crossed = (darkest < rule.DARK_SIGNAL) & (rays > np.maximum(darkest + 0.2, rule.DARK_SIGNAL))
    # Suppressed fat is dark too, but only skin lies beyond it.
    deep = sample(Raster(scan.skin_mm, scan.coarse.to_mm), star_mm, order=0) > 4
    deep = np.logical_and.accumulate(deep, axis=-1)
    along_marrow = deep[..., -1] & ((rays < rule.DARK_SIGNAL).mean(axis=-1) > 0.5)
    return np.asarray(((crossed & deep).any(axis=-1) | along_marrow).mean(axis=-1))


def seems_in_bone(scan: NormalisedScan, patch: Patch) -> bool:
    """Tells whether cortex or dark marrow encloses most of a patch."""
    share = enclosure(scan, patch.centre_mm[None], float(patch.extents_mm[1]) / 2)
    return bool(share[0] >= rule.MIN_ENCLOSURE)


def marrow_foci(scan: NormalisedScan) -> list[Patch]:
    """The bright, solid foci that seem to lie in bone."""
    level = blurred(scan.coarse)
    peaks = (level > 0.85 * rule.MIN_STANDING_SIGNAL) & (level == ndimage.maximum_filter(level, 3))
    peaks &= scan.skin_mm > rule.MIN_DEPTH_MM + 2
    seeds_mm = apply(scan.coarse.to_mm, np.argwhere(peaks))[np.argsort(-level[peaks])]
    seeds_mm = seeds_mm[is_compact(scan.fine, seeds_mm, 0.8)]
    seeds_mm = seeds_mm[~is_ridge(Raster(level, scan.coarse.to_mm), seeds_mm, 0.8)]
    seeds_mm = seeds_mm[enclosure(scan, seeds_mm, 10.0) >= rule.MIN_ENCLOSURE]
    found: list[Patch] = []
    while len(seeds_mm):
        patch, seeds_mm = grow(scan.fine, seeds_mm[0]), seeds_mm[1:]
        if patch is None:
            continue
        seeds_mm = seeds_mm[~patch.contains(seeds_mm)]
        if (
            np.median(sample(scan.fine, patch.points_mm)) >= rule.MIN_STANDING_SIGNAL
            and patch.is_lesion_shaped
            and not any(map(patch.touches, found))
            and not _is_superficial(scan, patch)
            and seems_in_bone(scan, patch)
        ):
            found.append(patch)
    return found


def _is_superficial(scan: NormalisedScan, patch: Patch) -> bool:
    depths_mm = sample(Raster(scan.skin_mm, scan.coarse.to_mm), patch.points_mm)
    return bool((depths_mm < rule.MIN_DEPTH_MM).mean() > 0.15)


def _star(raster: Raster, points_mm: Floats, lengths_mm: Floats) -> Floats:
    """(points, rays, lengths, 3): rays from each point within its slice."""
    angles = np.arange(_RAYS) * 2 * np.pi / _RAYS
    axes = (raster.to_mm[:3, 1:3] / raster.spacing_mm[1:]).T
    directions = np.column_stack([np.cos(angles), np.sin(angles)]) @ axes
    return np.asarray(points_mm[:, None, None] + directions[:, None] * lengths_mm[:, None])
