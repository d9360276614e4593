"""Whether a Dixon series has exchanged fat and water in or around a tumour.

A swap turns muscle and tumour into "fat", and the fat under the skin into "water". Another sequence
can show that the supposed fat has the signal of muscle. Without one the anatomy must do, which
thick or oedematous skin can mislead.
"""

import numpy as np
from scipy import ndimage

from pipelines.arrays import Flags, Values
from pipelines.habitat.method.maps import fat_fraction
from pipelines.habitat.method.scans import Aligned, part_near
from pipelines.imaging import Kind, Mask, Volume, resample, resample_mask

_CONTEXT_MM, _BESIDE_MM, _SKIN_WITHIN_MM = 80, 10, 50
_PIXEL_MM = 1.5
_AIR = 0.15
"""Of the brightest tissue."""
_LEAN, _PURE_FAT = 0.3, 0.8
_MAX_OF_TUMOUR, _MAX_BESIDE, _MAX_OF_SKIN = 0.02, 0.1, 0.15
_UNDER_SKIN_MM, _DEEP_MM = (2, 6), (10, 20)


def is_swapped(aligned: Aligned, tumour: Mask) -> bool:
    """Whether the fat fraction of `tumour` may be that of a swap."""
    water = part_near(aligned.volumes.dixon[0], tumour.grid.cropped(tumour.box_with(_CONTEXT_MM)))
    if water is None:
        return False
    steps = (1, *(max(int(_PIXEL_MM / mm), 1) for mm in water.grid.spacing_mm[1:]))
    grid = water.grid.cropped(tuple(slice(None, None, step) for step in steps))
    own = resample_mask(tumour, grid)
    if own.is_empty:
        return False

    def sampled(volume: Volume) -> Values:
        return resample(volume, grid, nearest=True, outside=np.nan).values

    dixon = [np.nan_to_num(sampled(volume)) for volume in aligned.volumes.dixon]
    total = dixon[0] + dixon[1]
    tissue, fraction = total > _AIR * np.quantile(total, 0.98), fat_fraction(*dixon)
    stacks, volumes = aligned.scans.series.measured, aligned.volumes

    # Echo-planar diffusion is always fat-suppressed.
    witnesses = [(volumes.diffusion[0], True)] if len(volumes.diffusion) > 1 else []
    if stacks.t1 and stacks.t1[0].kind is not Kind.WATER:
        witnesses.append((volumes.t1[0], stacks.t1[0].fat_suppressed))
    if not witnesses:
        return _is_inside_out(fraction, tissue, own)
    # Fat suppression may fail on one of them.
    return all(
        _is_contradicted(fraction, tissue, own, sampled(volume), fat_is_dark=is_dark)
        for volume, is_dark in witnesses
    )


def _is_inside_out(fraction: Values, tissue: Flags, tumour: Mask) -> bool:
    """Whether much of the skin near the tumour has "water" under it, and "fat" under that."""
    inverted, skin = 0, 0
    spacing_mm, inside = tumour.grid.spacing_mm[1:], tumour.full()
    near = np.zeros(tissue.shape[1:], bool)
    near[tumour.box_with(_SKIN_WITHIN_MM)[1:]] = True
    for index in range(len(tissue))[tumour.box[0]][:: max(len(tumour.voxels) // 12, 1)]:
        body = ndimage.binary_fill_holes(tissue[index])
        if body.all():
            continue
        depth_mm, nearest = ndimage.distance_transform_edt(body, spacing_mm, return_indices=True)
        known = tissue[index] & near & ~inside[index]
        # Each voxel belongs to its nearest point of the skin, and those to patches of 8 pixels.
        patch = np.ravel_multi_index(tuple(nearest // 8), body.shape)
        outer, deep = (
            _means(fraction[index], patch, known & (low <= depth_mm) & (depth_mm <= high))
            for low, high in (_UNDER_SKIN_MM, _DEEP_MM)
        )
        inverted += int(np.count_nonzero((outer < 0.4) & (deep > 0.7)))
        skin += int(np.count_nonzero(np.isfinite(outer + deep)))
    return inverted > max(_MAX_OF_SKIN * skin, 5)


def _means(values: Values, groups: Values, where: Flags) -> Values:
    sums = np.bincount(groups[where], values[where], values.size)
    counts = np.bincount(groups[where], minlength=values.size)
    return np.asarray(sums / np.where(counts, counts, np.nan), np.float32)


def _is_contradicted(
    fraction: Values, tissue: Flags, tumour: Mask, witness: Values, *, fat_is_dark: bool
) -> bool:
    """Whether "fat" in or beside the tumour has the signal of lean tissue on the other scan."""
    inside = tumour.full()
    lean = witness[tissue & (fraction < _LEAN) & ~inside & np.isfinite(witness)]
    if not len(lean):
        return False
    box, usual = tumour.box_with(_BESIDE_MM), np.median(lean)
    signal = ndimage.uniform_filter(np.nan_to_num(witness[box]), (1, 3, 3))
    unlike_fat = signal > 0.75 * usual if fat_is_dark else (signal > 0) & (signal < 1.15 * usual)
    # Only the depth of it counts: at an edge the two scans may be blurred or placed differently.
    fat = ndimage.minimum_filter((tissue & (fraction > _PURE_FAT))[box], (1, 5, 5))
    wrong, own = fat & unlike_fat, inside[box]
    beside = tissue[box] & ~own
    return bool(
        wrong[own].mean() > _MAX_OF_TUMOUR or wrong[beside].sum() > _MAX_BESIDE * beside.sum()
    )
