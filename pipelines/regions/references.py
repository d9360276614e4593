"""Which images a study's annotations were drawn on and still lack."""

import numpy as np

from pipelines.imaging.study import Stack, Study
from pipelines.regions.annotation import ImageReference, Outline
from pipelines.regions.labels import DEFAULT_NAMES, LesionNames, pipelines_named
from pipelines.regions.lesions import is_drawn_on
from pipelines.regions.reading import read_annotations

__all__ = ["ImageReference", "missing_images"]


def missing_images(
    study: Study, *, marks: bool, names: LesionNames = DEFAULT_NAMES
) -> tuple[ImageReference, ...]:
    """The images that lesion outlines lie on and that have not arrived.

    `marks` means that an analysis was asked for, so marks and unnamed outlines count too.
    Images that an annotation places in another study are left out.
    """
    wanted: set[ImageReference] = set()
    for annotation in read_annotations(study).values():
        for outline in annotation.outlines:
            if (
                pipelines_named(outline.label)
                or names.is_lesion(outline.label, outline.meaning)
                or (marks and names.is_unnamed(outline.label, outline.meaning))
            ):
                wanted.update(_needed(outline, study))
        if marks:
            wanted.update(drawing.image for drawing in annotation.drawings if drawing.image)
    arrived = {instance.sop_uid for instance in study.instances}
    return tuple(sorted(image for image in wanted if image.sop_uid not in arrived))


def _needed(outline: Outline, study: Study) -> tuple[ImageReference, ...]:
    if outline.lies_on is not None:
        return outline.lies_on
    # It does not say which of the images it lies on, so its position must.
    shown = any(is_drawn_on(outline, stack) and _spans(stack, outline) for stack in study.stacks)
    return () if shown else outline.images


def _spans(stack: Stack, outline: Outline) -> bool:
    slices = np.round(stack.grid.to_index(outline.extent_mm)[:, 0])
    first, last = slices.min(), slices.max()
    whole = not any(first - 1 <= at <= last for at in stack.gaps)
    return bool(whole and first >= 0 and last < len(stack.frames))
