"""Saves marks as a viewer would: in a greyscale presentation state."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

import numpy as np
from highdicom.pr import GraphicLayer
from pydicom import Dataset
from pydicom.uid import GrayscaleSoftcopyPresentationStateStorage

from pipelines.arrays import Floats
from pipelines.dicom.source import SourceObject
from pipelines.dicom.writing import NewObject
from pipelines.errors import InputError
from pipelines.identity import VERSION, derived_uid
from pipelines.imaging.objects import PHANTOM_MARKER
from pipelines.imaging.study import Frame, Stack
from pipelines.regions.fields import text
from pipelines.regions.marks import Mark, Shape
from pipelines.regions.writers.presentation_state import annotation, presentation_state


def write_presentation_state(
    path: Path, stack: Stack, marks: Sequence[Mark], *, created: datetime
) -> Path:
    """Write marks, each of which must lie in a slice of `stack`, as a file of its study."""
    layer, annotations, frames = GraphicLayer("MARKS", 1), [], []
    for mark in marks:
        frame, pixels = frame_and_pixels(mark, stack)
        drawn = graphics(mark.shape, pixels)
        annotations.append(annotation(stack, frame, layer, drawn, mark.label, pixels[0]))
        frames.append(frame)
    new = new_annotation(
        stack, GrayscaleSoftcopyPresentationStateStorage, created, identity_of(marks)
    )
    unique = dict.fromkeys(frames)
    return save(path, presentation_state(new, stack, unique, frames[0], [layer], annotations))


def identity_of(marks: Sequence[Mark]) -> object:
    """List what tells these marks from others, for deriving UIDs."""
    return [(mark.shape.value, mark.points_mm.tolist(), mark.label) for mark in marks]


def new_annotation(stack: Stack, sop_class: str, created: datetime, content: object) -> NewObject:
    """Begin an object in a new series of the stack's study. Its UIDs follow from its content."""
    first = stack.frames[0].instance
    source = SourceObject(first.header())
    identity = (first.sop_uid, sop_class, created, content)
    is_phantom = PHANTOM_MARKER in text(source.header, "SoftwareVersions")
    return NewObject(
        source=source,
        sop_uid=derived_uid("annotation", *identity),
        series_uid=derived_uid("annotation series", *identity),
        series_number=900,
        description="Annotations",
        created=created,
        equipment={"SoftwareVersions": [VERSION, PHANTOM_MARKER] if is_phantom else VERSION},
    )


def save(path: Path, dataset: Dataset) -> Path:
    """Write a completed object, making its folder if need be."""
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path)
    return path


def frame_and_pixels(mark: Mark, stack: Stack) -> tuple[Frame, Floats]:
    """Find the mark's image, and its (x, y) pairs measured from that image's outer corner."""
    index = mark.slice_on(stack.grid)
    if index is None:
        raise InputError("The mark does not lie in a slice of the series")
    return stack.frames[index], stack.grid.to_index(mark.points_mm)[:, :0:-1] + 0.5


def graphics(shape: Shape, pixels: Floats) -> list[tuple[str, Floats]]:
    """List the graphic types and points that draw a shape, in a presentation state or a report."""
    if shape is Shape.CROSS:
        return [("POLYLINE", pixels[:2]), ("POLYLINE", pixels[2:])]
    if shape is Shape.POLYGON:
        return [("POLYLINE", np.concatenate([pixels, pixels[:1]]))]
    return [("POLYLINE" if shape is Shape.LINE else shape.upper(), pixels)]
