"""The other series of an MR study that show a marked lesion, and the slices of them to read."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from pipelines.errors import InputError
from pipelines.imaging.grid import Volume
from pipelines.imaging.study import Kind, Stack
from pipelines.regions.marks import Mark, Shape

_ANATOMICAL = (Kind.T1, Kind.T2, Kind.PD, Kind.STIR, Kind.WATER)
_MOST = 2
_REACH = 1.4
"""From the mark's centre, in lengths of it."""


def series_beside(mark: Mark, drawn_on: Stack, stacks: Iterable[Stack]) -> tuple[Stack, ...]:
    """Those in another plane first, since they show the lesion's ends; then fat-suppressed ones.

    CT has none, because the liver moves between its phases.
    """

    def adds(stack: Stack) -> tuple[bool, bool, bool]:
        suppressed = stack.fat_suppressed != drawn_on.fat_suppressed
        return stack.grid.plane != drawn_on.grid.plane, suppressed, stack.kind is not drawn_on.kind

    def is_fit(stack: Stack) -> bool:
        place = stack.grid.to_index(mark.centre_mm)
        return (
            stack.modality == drawn_on.modality == "MR"
            and stack.frame_of_reference_uid == drawn_on.frame_of_reference_uid != ""
            and stack.kind in _ANATOMICAL
            and not (stack.gaps or stack.repeats or stack.reformatted)
            and stack.grid.spacing_mm[0] < mark.length_mm / 3
            and bool(((place > 0) & (place + 1 < stack.grid.shape)).all())
        )

    if mark.shape is Shape.POINT:
        return ()
    fit = [stack for stack in stacks if any(adds(stack)) and is_fit(stack)]
    fit.sort(key=lambda stack: (adds(stack), stack.series_uid, stack.phase), reverse=True)
    return tuple(fit[:_MOST])


def slices_around(mark: Mark, stacks: Iterable[Stack]) -> Iterator[Volume]:
    """Reads each only when asked. A series that cannot be read is no help, and no hindrance."""
    for stack in stacks:
        depths_mm = (stack.grid.origins_mm - mark.centre_mm) @ stack.grid.normal
        near = np.flatnonzero(np.abs(depths_mm) < _REACH * mark.length_mm)
        span = slice(near[0], near[-1] + 1)
        grid = stack.grid.cropped((span, slice(None), slice(None)))
        with suppress(InputError):
            yield replace(stack, grid=grid, frames=stack.frames[span]).load()
