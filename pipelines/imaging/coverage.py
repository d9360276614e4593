"""Whether a stack shows the whole of a region."""

import numpy as np

from pipelines.errors import InputError
from pipelines.imaging.grid import Mask
from pipelines.imaging.study import Stack


def meets_gap(mask: Mask, stack: Stack) -> bool:
    """Whether the mask reaches a gap or a slice beside one. It may be on any grid."""
    if not stack.gaps or mask.is_empty:
        return False
    points_mm = mask.grid.to_patient(np.argwhere(mask.voxels) + mask.corner)
    slices = np.unique(np.rint(stack.grid.to_index(points_mm)[:, 0]))
    return bool(np.isin(slices, [at + side for at in stack.gaps for side in (0, 1)]).any())


def require_no_gap(mask: Mask, stack: Stack, what: str = "The region") -> None:
    """Raises InputError if the mask meets a gap, where it would count tissue that nobody saw."""
    if meets_gap(mask, stack):
        series = "its series" if stack.series_number is None else f"series {stack.series_number}"
        raise InputError(f"{what} meets missing slices in {series}; send the whole series again")


def touches_end(mask: Mask) -> bool:
    """Whether the mask reaches the first or last slice, so that it may go on unseen."""
    return _touches(mask, 0)


def touches_side(mask: Mask) -> bool:
    """Whether the mask reaches the edge of the field of view."""
    return _touches(mask, 1) or _touches(mask, 2)


def _touches(mask: Mask, axis: int) -> bool:
    span, size = mask.box[axis], mask.grid.shape[axis]
    return not mask.is_empty and bool(
        (span.start == 0 and mask.voxels.take(0, axis).any())
        or (span.stop == size and mask.voxels.take(-1, axis).any())
    )
