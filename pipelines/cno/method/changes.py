"""Where two registered scans differ by more than chance, and which of those places may be disease.

Nothing here knows which scan came first, so swapping the visits can only flip the answer.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from scipy import ndimage

from pipelines.arrays import Flags
from pipelines.cno.method import rule
from pipelines.cno.method.difference import Difference
from pipelines.cno.method.patch import Patch
from pipelines.cno.method.scan import sample, voxel_ml, window
from pipelines.imaging.processing.raster import Raster, translation

Box = tuple[slice, ...]

_EDGE_SHARE = 0.2
_MIN_DEPTH_MM = 8.0

_THINNEST_MM = 5.0
_NARROWEST_MM = 9.0
_SHEET_MM = 11.0
_WIDEST_VESSEL_MM = 14.0
_VEIN_DEPTH_MM = 20.0
_TUBE_RATIO = 3.2
_MIN_SOLIDITY = 0.55
_BULKY_SHARE = 0.05
_BRIGHT_BEFORE = 1.5
_FLUID_SIGNAL = 3.0

_AROUND_MM = 22.0
_MANY_SHARE = 0.08
_DEEP_LOSS = 0.35
_DEEP_SHARE = 0.05
_SMALLEST_ORGAN_ML = 5.0
_LUMP_SOLIDITY, _LUMP_ELONGATION = 0.85, 1.5

_FAT_MM = 9.0
_FAT_SHEET_ML = 4.0
_FAT_LAYER_MM = 2.5
_SUPPRESSION_REACH_MM = 45.0
_FOCAL_MM = 24.0


class Mimic(StrEnum):
    """Why a difference was set aside."""

    SUPPRESSION = "fat suppression or coil signal"
    SUPERFICIAL = "at the skin"
    THIN = "thin, like a vessel, joint fluid or a growth plate"
    MOTION = "among moving organs or ghosts"
    FLUID = "fluid"
    GAS = "gas or stool"


@dataclass(frozen=True, eq=False)
class SignalChange:
    """A place in the fixed scan where one of the two has more signal than chance allows."""

    patch: Patch
    brighter: int
    """0 for the fixed scan, 1 for the moving one."""
    mimic: Mimic | None

    @property
    def is_lump(self) -> bool:
        """Whether it is solid and round, unlike a vessel's ghost or the edge of a muscle."""
        patch, (_, width_mm, length_mm) = self.patch, self.patch.extents_mm
        is_round = patch.solidity > _LUMP_SOLIDITY and length_mm < _LUMP_ELONGATION * width_mm
        return bool(is_round and rule.SURE_VOLUME_ML < patch.volume_ml < rule.LARGEST_VOLUME_ML)

    @property
    def is_of_an_organ(self) -> bool:
        """Whether it shows that bowel or bladder has filled, emptied or moved."""
        is_contents = self.mimic in (Mimic.FLUID, Mimic.GAS, Mimic.MOTION)
        return is_contents and self.patch.volume_ml > _SMALLEST_ORGAN_ML


def find_changes(pair: Difference) -> list[SignalChange]:
    """Every change in either direction, with the reason if it is no sign of disease."""
    found = []
    for brighter in (0, 1):
        cores = list(_cores(pair, brighter))
        patches = [_patch(pair, box, core) for box, core in cores]
        sheets = [patch for patch in patches if _is_fat_sheet(pair, brighter, patch)]
        for (box, core), patch in zip(cores, patches, strict=True):
            mimic = _mimic(pair, brighter, box, core, patch, sheets)
            found.append(SignalChange(patch, brighter, mimic))
    return found


def _exceeds(pair: Difference, brighter: int) -> Flags:
    """The voxels in which one scan is plainly the brighter."""
    excess = (1 - 2 * brighter) * pair.excess
    least = np.maximum(rule.EDGE_DEVIATIONS * pair.deviation, _EDGE_SHARE * pair.lower)
    return np.asarray(excess > least)


def _cores(pair: Difference, brighter: int) -> Iterator[tuple[Box, Flags]]:
    """Each gain at half its height, in a box with room around it."""
    raster, sign = pair.images[0], 1 - 2 * brighter
    fewest = rule.MIN_VOLUME_ML / voxel_ml(raster)
    labels, _ = ndimage.label(_exceeds(pair, brighter))
    sizes, boxes = np.bincount(labels.ravel())[1:], ndimage.find_objects(labels)
    margins = [size // 2 + 1 for size in window(raster, _AROUND_MM)]
    for at in np.flatnonzero(sizes >= fewest):
        sides = zip(boxes[at], margins, strict=True)
        box = tuple(
            slice(max(side.start - margin, 0), side.stop + margin) for side, margin in sides
        )
        gain, excess = labels[box] == at + 1, sign * pair.excess[box]
        parts, _ = ndimage.label(gain & (excess > np.percentile(excess[gain], 70) / 2))
        for number in np.flatnonzero(np.bincount(parts.ravel())[1:] >= fewest):
            core = parts == number + 1
            gained = excess[core]
            sure = (gained / pair.deviation[box][core]).mean() > rule.NOISE_DEVIATIONS
            # What stays darker than muscle is air or cortex that moved.
            lit = (pair.lower[box][core] + gained).mean() > 1
            if sure and lit and gained.mean() > rule.MIN_SIGNAL_CHANGE:
                yield box, core


def _patch(pair: Difference, box: Box, core: Flags) -> Patch:
    return Patch.of(core, pair.images[0].to_mm @ translation([side.start for side in box]))


def _mimic(
    pair: Difference, brighter: int, box: Box, core: Flags, patch: Patch, sheets: Sequence[Patch]
) -> Mimic | None:
    # Suppression fails over centimetres, so a small focus is no part of it even there.
    focal = patch.extents_mm[2] < _FOCAL_MM
    if not focal and any(sheet.is_within(_SUPPRESSION_REACH_MM, patch) for sheet in sheets):
        return Mimic.SUPPRESSION
    if np.median(pair.depth_mm[box][core]) < _MIN_DEPTH_MM:
        return Mimic.SUPERFICIAL
    if _is_thin(pair, brighter, box, core, patch):
        return Mimic.THIN
    moving = patch.volume_ml > rule.LARGEST_VOLUME_ML or _has_moved(pair, brighter, box, core)
    return Mimic.MOTION if moving else None


def _is_thin(pair: Difference, brighter: int, box: Box, core: Flags, patch: Patch) -> bool:
    """A tube, a sheet of fluid, or something bright that the slices cut differently each time."""
    raster, (thickness_mm, width_mm, length_mm) = pair.images[brighter], patch.extents_mm
    was_bright = pair.lower[box][core].mean() > _BRIGHT_BEFORE
    tube = length_mm > _TUBE_RATIO * width_mm or width_mm < _NARROWEST_MM
    one_slice_mm = max(1.35 * raster.spacing_mm[0], _THINNEST_MM)
    if thickness_mm < (_WIDEST_VESSEL_MM if tube else _SHEET_MM if was_bright else one_slice_mm):
        return True
    # Where veins wind or cross, a short stretch is too wide for a tube.
    shallow = np.median(pair.depth_mm[box][core]) < _VEIN_DEPTH_MM
    if (
        shallow
        and thickness_mm < 2 * raster.spacing_mm[0]
        and patch.volume_ml < rule.SURE_VOLUME_ML
    ):
        return True
    hollow = patch.solidity < _MIN_SOLIDITY
    inner = ndimage.minimum_filter(core, np.maximum(window(raster, _SHEET_MM), 3))
    fluid = np.percentile(raster.values[box][core], 90) > _FLUID_SIGNAL
    return bool(
        hollow and inner.sum() < _BULKY_SHARE * core.sum() and (tube or was_bright or fluid)
    )


def _has_moved(pair: Difference, brighter: int, box: Box, core: Flags) -> bool:
    """Bone lies still. What moves leaves losses beside a gain, either many or deep."""
    around = ndimage.maximum_filter(core, window(pair.images[0], _AROUND_MM)) & ~core
    around &= pair.covered[box]
    excess = (1 - 2 * brighter) * pair.excess[box]
    loss, deviation = -excess[around], pair.deviation[box][around]
    plain = loss > np.maximum(rule.EDGE_DEVIATIONS * deviation, _EDGE_SHARE)
    deep = loss > np.maximum(1.5 * deviation, _DEEP_LOSS * excess[core].mean())
    return bool(plain.sum() > _MANY_SHARE * len(loss) or deep.sum() > _DEEP_SHARE * len(loss))


def _is_fat_sheet(pair: Difference, brighter: int, patch: Patch) -> bool:
    """Where suppression fails, the fat under the skin lights up, and the marrow near it too."""
    thickness_mm, width_mm, length_mm = patch.extents_mm
    # A slab one slice thick is the end of a stack, and not the curve of a limb.
    if patch.volume_ml < _FAT_SHEET_ML or width_mm < _FOCAL_MM or thickness_mm < _FAT_MM:
        return False
    # A winding vein is as wide, and covers little of that area.
    if 1000 * patch.volume_ml / (width_mm * length_mm) < _FAT_LAYER_MM:
        return False
    scan = pair.scans[brighter]
    points_mm = pair.alignment(patch.points_mm) if brighter else patch.points_mm
    shallow = sample(Raster(scan.skin_mm, scan.coarse.to_mm), points_mm) < _FAT_MM
    return bool(shallow.mean() > 0.25)
