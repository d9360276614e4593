"""The regions that have masks, gathered by the stack they lie on, and their contours."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from pipelines.arrays import Floats
from pipelines.findings import Region
from pipelines.imaging import Mask, Stack, Study


@dataclass(frozen=True)
class MaskedRegion:
    """A region with its mask."""

    region: Region
    mask: Mask

    @cached_property
    def slices(self) -> list[int]:
        """The stack's slices that it touches."""
        return [self.mask.corner[0] + int(i) for i in np.flatnonzero(self.mask.voxels.any((1, 2)))]

    @cached_property
    def largest_slice(self) -> int:
        """The middle of the stack if the mask is empty."""
        if self.mask.is_empty:
            return self.mask.grid.shape[0] // 2
        return self.mask.largest_slice


@dataclass(frozen=True)
class OutlinedStack:
    """A stack with the regions that are outlined on it."""

    stack: Stack
    outlines: list[MaskedRegion]


def outlined_stacks(regions: tuple[Region, ...], study: Study) -> list[OutlinedStack]:
    """Gather the regions by this study's stacks: a result must not draw on a prior's images."""
    own = set(study.instances)
    found: dict[object, OutlinedStack] = {}
    for region in regions:
        stack, mask = region.stack, region.mask
        if stack is None or mask is None or stack.frames[0].instance not in own:
            continue
        if mask.grid.shape != stack.grid.shape:
            raise ValueError("A region's mask is not on the grid of its stack")
        key = (stack.frames[0], len(stack.frames))
        found.setdefault(key, OutlinedStack(stack, [])).outlines.append(MaskedRegion(region, mask))
    return list(found.values())


def plane_of(mask: Mask, index: int) -> NDArray[np.bool_] | None:
    """Cut the mask's bounding box on one slice of its grid; None if it has no voxel there."""
    within = index - mask.corner[0]
    if 0 <= within < len(mask.voxels) and mask.voxels[within].any():
        return np.asarray(mask.voxels[within])
    return None


def without_straight_runs(path: Floats) -> Floats:
    """Reduce a path to its corners."""
    turns = np.abs(np.diff(path, n=2, axis=0)).max(axis=1) > 1e-6
    return np.asarray(path[np.r_[True, turns, True]])


def contours(mask: Mask, index: int) -> list[Floats]:
    """Trace closed (column, row) paths round the mask and its holes on one slice.

    The first pixel spans 0 to 1, as in DICOM's and Pillow's coordinates.
    """
    from contourpy import LineType, contour_generator

    if (plane := plane_of(mask, index)) is None:
        return []
    lines = contour_generator(z=np.pad(plane, 1), line_type=LineType.Separate).lines(0.5)
    return [np.asarray(line) + np.array(mask.corner[:0:-1]) - 0.5 for line in lines]
