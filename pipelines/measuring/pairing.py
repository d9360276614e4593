"""Tells which of a prior study's lesions is which of the present ones, by registration."""

from collections.abc import Sequence
from enum import StrEnum
from itertools import product

import numpy as np
from skimage.registration import phase_cross_correlation

from pipelines.arrays import Floats
from pipelines.imaging.grid import Mask, Volume
from pipelines.imaging.processing.raster import Raster, apply, translation
from pipelines.imaging.processing.registration import BlockCorrelation, refine
from pipelines.measuring.diameters import centre_mm

_FINEST_MM = 3.0
_SEARCH_VOXELS = 40
"""Along the longest side of a scan, in the search for the shift between two."""
_SURROUNDINGS_MM = 30
_BREATHING_MM = 30
"""How far an organ may lie from where the whole scan's alignment puts it."""
_LEAST_SIMILARITY = 0.32
"""Of the whole scans. It lies between that of two patients and that of one patient's visits."""
_LEAST_NEARBY_SIMILARITY = 0.17
_ERROR_MM = 5.0
"""What registration may leave between the two centres of one lesion, whatever its size."""


class Unpaired(StrEnum):
    """Why a lesion has no one partner in the prior, as the end of a sentence."""

    NOT_ALIGNED = "its surroundings could not be aligned with the prior"
    NOT_MARKED = "nothing is outlined or marked at its place on the prior"
    MERGED = "it matches several lesions on the prior, or shares one with another"


def pair_lesions(
    now: Volume, lesions: Sequence[Mask], before: Volume, earlier: Sequence[Mask]
) -> list[int | Unpaired]:
    """For each of `lesions`, its place in `earlier`.

    The scans may lie anywhere, since two visits share no frame of reference.
    """
    distances_mm = _distances_mm(now, lesions, before, earlier)
    radii_mm, earlier_mm = (np.array([*map(_radius_mm, masks)]) for masks in (lesions, earlier))
    # However much a lesion has grown or shrunk, the one's centre lies in the other.
    beyond_mm = distances_mm - np.maximum.outer(radii_mm, earlier_mm)
    partners: dict[int, int] = {}
    candidates = np.argwhere(beyond_mm < _ERROR_MM).tolist()
    for one, other in sorted(candidates, key=lambda pair: distances_mm[*pair]):
        if one not in partners and other not in partners.values():
            partners[one] = other
    found: list[int | Unpaired] = [
        partners.get(one, Unpaired.NOT_ALIGNED if np.isinf(row).all() else Unpaired.NOT_MARKED)
        for one, row in enumerate(distances_mm)
    ]
    owners = {other: one for one, other in partners.items()}
    for one, other in np.argwhere(beyond_mm < 0).tolist():
        if one not in partners or other not in owners:
            found[one] = found[owners.get(other, one)] = Unpaired.MERGED
    return found


def _distances_mm(
    now: Volume, lesions: Sequence[Mask], before: Volume, earlier: Sequence[Mask]
) -> Floats:
    """Between the centres, with each lesion's surroundings aligned; infinite if they cannot be."""
    distances_mm = np.full((len(lesions), len(earlier)), np.inf)
    fixed, moving = _soft_tissue(now), _soft_tissue(before)
    whole = _shift(fixed, moving)
    for voxel_mm in (4 * _FINEST_MM, 2 * _FINEST_MM, 2 * _FINEST_MM):
        similarity, whole = _fitted(fixed.coarser(voxel_mm), moving.coarser(voxel_mm), whole)
    if similarity < _LEAST_SIMILARITY:
        return distances_mm
    centres_mm = np.array([centre_mm(mask) for mask in earlier])
    for mask, row in zip(lesions, distances_mm, strict=True):
        middle_mm, nearby = centre_mm(mask), _around(mask, fixed)
        offsets_mm = centres_mm - apply(whole, middle_mm)
        apart_mm = np.linalg.norm(offsets_mm, axis=1)
        # Each lesion that breathing could have moved is tried as the answer, and anatomy decides.
        near = [at for at in np.argsort(apart_mm)[:3] if apart_mm[at] < _BREATHING_MM]
        starts = [whole, *(translation(offsets_mm[at]) @ whole for at in near)]
        fits = (_fitted(nearby, moving, start) for start in starts)
        similarity, local = max(fits, key=lambda fit: fit[0])
        if similarity >= _LEAST_NEARBY_SIMILARITY:
            row[:] = np.linalg.norm(centres_mm - apply(local, middle_mm), axis=1)
    return distances_mm


def _radius_mm(mask: Mask) -> float:
    return float(np.cbrt(750 * mask.volume_ml / np.pi))


def _around(mask: Mask, raster: Raster) -> Raster:
    box = mask.box_with(_SURROUNDINGS_MM)
    corners_mm = mask.grid.to_patient([*product(*((side.start, side.stop - 1) for side in box))])
    corners = apply(raster.to_index, corners_mm)
    ends = np.clip([corners.min(axis=0), corners.max(axis=0) + 1], 0, raster.values.shape)
    return raster.cropped(tuple(map(slice, *ends.round().astype(int).tolist())))


def _fitted(fixed: Raster, moving: Raster, start: Floats) -> tuple[float, Floats]:
    transform = refine(fixed, moving, start, same_contrast=True)
    match = BlockCorrelation.of(fixed, moving.warped(fixed, transform), same_contrast=True)
    return match.similarity, transform


def _soft_tissue(volume: Volume) -> Raster:
    """Neither bone nor air may outweigh the organs."""
    raster = Raster.of(volume, _FINEST_MM)
    values = np.nan_to_num(raster.values)
    return Raster(np.clip(values, -200, np.quantile(values, 0.99)).astype(np.float32), raster.to_mm)


def _shift(fixed: Raster, moving: Raster) -> Floats:
    """The translation with the best correlation, of all that leave the scans half overlapping."""
    longest_mm = max((one.spacing_mm * one.values.shape).max() for one in (fixed, moving))
    voxel_mm = max(longest_mm / _SEARCH_VOXELS, _FINEST_MM)
    first, second = (_upright(one.coarser(voxel_mm), voxel_mm) for one in (fixed, moving))
    shift = phase_cross_correlation(
        np.nan_to_num(first.values),
        np.nan_to_num(second.values),
        reference_mask=np.isfinite(first.values),
        moving_mask=np.isfinite(second.values),
        overlap_ratio=0.5,
    )[0]
    return translation(second.centre_mm - first.centre_mm - shift * voxel_mm)


def _upright(raster: Raster, voxel_mm: float) -> Raster:
    """On cubes along the patient's axes, NaN where the scan does not reach."""
    side = _SEARCH_VOXELS + 1
    to_mm = translation(raster.centre_mm - voxel_mm * (side - 1) / 2) @ np.diag(
        [*[voxel_mm] * 3, 1]
    )
    cube = Raster(np.empty((side,) * 3, np.float32), to_mm)
    return Raster(raster.warped(cube, np.eye(4), reach=0.5), to_mm)
