"""Finds the images that an outline was drawn on, where its UIDs are only partly right."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from pipelines.imaging.study import Stack, Study
from pipelines.regions.annotation import ImageReference, Outline

_ON_SLICE = 0.1


def paired(outline: Outline, study: Study) -> Outline:
    """Adds to an outline the grid and frame of reference of its images, if the study has them.

    Some writers state no frame, and others make one up. The images that they name are believed if
    no series has that frame and the outline lies on their slices.
    """
    stacks = _holding(outline.lies_on or (), study) or _holding(outline.images, study)
    if not stacks:
        outline = _by_series(outline, study)
        stacks = _holding(outline.images, study)
    uids = {stack.frame_of_reference_uid for stack in stacks}
    if len(uids) != 1:
        return outline
    fitting = [stack for stack in stacks if _lies_on_slices(outline, stack)]
    if outline.lies_on is None and any(_spans(stack, outline) for stack in fitting):
        outline = replace(outline, lies_on=())
    stated = outline.frame_of_reference_uid
    is_known = any(stack.frame_of_reference_uid == stated for stack in study.stacks)
    is_made_up = fitting and not is_known and not outline.frame_is_disputed
    return replace(
        outline,
        frame_of_reference_uid=uids.pop() if is_made_up or not stated else stated,
        drawn_on=(fitting or stacks)[0].grid,
    )


def holds_any(stack: Stack, images: Iterable[ImageReference]) -> bool:
    """Tells whether a stack holds any of these images."""
    own = {instance.sop_uid for instance in stack.instances}
    return any(image.sop_uid in own for image in images)


def _holding(images: tuple[ImageReference, ...], study: Study) -> list[Stack]:
    return [stack for stack in study.stacks if holds_any(stack, images)]


def _by_series(outline: Outline, study: Study) -> Outline:
    """Tools that rewrite a series may give its images new UIDs, so the named ones never come."""
    named = {image.series_uid for image in outline.images}
    images = tuple(
        ImageReference(stack.series_uid, instance.sop_uid)
        for stack in study.stacks
        if stack.series_uid in named and _lies_on_slices(outline, stack) and _spans(stack, outline)
        for instance in stack.instances
    )
    return replace(outline, images=images, lies_on=()) if images else outline


def _lies_on_slices(outline: Outline, stack: Stack) -> bool:
    """Whether it lies in the planes of the stack's slices, and in that of each image it is on."""
    depths = stack.grid.to_index(outline.extent_mm)[:, 0]
    depths = depths[(depths > -0.5) & (depths < len(stack.frames) - 0.5)]
    if not len(depths) or np.abs(depths - depths.round()).max() > _ON_SLICE:
        return False
    slices = np.unique(depths.round()).astype(int)
    met = {run[at].instance.sop_uid for at in slices for run in stack.all_frames}
    named = {image.sop_uid for image in outline.lies_on or ()}
    return named & {instance.sop_uid for instance in stack.instances} <= met


def _spans(stack: Stack, outline: Outline) -> bool:
    slices = stack.grid.to_index(outline.extent_mm)[:, 0].round()
    return bool(slices.min() >= 0 and slices.max() < len(stack.frames))
