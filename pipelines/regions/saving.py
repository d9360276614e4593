"""Saves marks as a viewer would: in a greyscale presentation state (PS3.3 A.33.1)."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

import numpy as np
from pydicom.uid import GrayscaleSoftcopyPresentationStateStorage

from pipelines.encoding.elements import Item
from pipelines.encoding.greyscale import greyscale_of
from pipelines.encoding.source import SourceObject
from pipelines.errors import InputError
from pipelines.identity import PRODUCT, VERSION, derived_uid
from pipelines.imaging.grid import Floats
from pipelines.imaging.objects import PHANTOM_MARKER
from pipelines.imaging.study import Frame, Stack
from pipelines.regions.annotation import text
from pipelines.regions.marks import Mark, Shape

_LAYER = "MARKS"


def write_presentation_state(
    path: Path, stack: Stack, marks: Sequence[Mark], *, created: datetime
) -> Path:
    """Each mark must lie in a slice of `stack`. The file joins the stack's study."""
    frames = dict.fromkeys(frame_and_pixels(mark, stack)[0] for mark in marks)
    state = new_annotation(
        stack, GrayscaleSoftcopyPresentationStateStorage, "PR", created, identity_of(marks)
    )
    state |= {
        "ContentLabel": _LAYER,
        "ContentDescription": "",
        "ContentCreatorName": "",
        "Laterality": stack.laterality if stack.laterality in ("L", "R") else "",
        "PresentationCreationDate": state["InstanceCreationDate"],
        "PresentationCreationTime": state["InstanceCreationTime"],
        "ReferencedSeriesSequence": {
            "SeriesInstanceUID": stack.series_uid,
            "ReferencedImageSequence": [image_reference(frame) for frame in frames],
        },
        "DisplayedAreaSelectionSequence": {
            "DisplayedAreaTopLeftHandCorner": [1, 1],
            "DisplayedAreaBottomRightHandCorner": [stack.grid.columns, stack.grid.rows],
            "PresentationSizeMode": "SCALE TO FIT",
            "PresentationPixelSpacing": stack.grid.spacing_mm[1:],
        },
        "GraphicLayerSequence": {"GraphicLayer": _LAYER, "GraphicLayerOrder": 1},
        "GraphicAnnotationSequence": [_annotation(mark, stack) for mark in marks],
    }
    return save(path, stack, state | greyscale_of(next(iter(frames))))


def identity_of(marks: Sequence[Mark]) -> object:
    return [(mark.shape.value, mark.points_mm.tolist(), mark.label) for mark in marks]


def new_annotation(
    stack: Stack, sop_class_uid: str, modality: str, created: datetime, content: object
) -> Item:
    """What every object in a new series of the study holds. Its UIDs follow from its content."""
    first = stack.frames[0].instance
    source = SourceObject(first.header())
    identity = (first.sop_uid, sop_class_uid, created, content)
    is_phantom = PHANTOM_MARKER in text(source.header, "SoftwareVersions")
    if source.time_zone:
        created = created.astimezone(source.time_zone)
    return {
        "SOPClassUID": sop_class_uid,
        "SOPInstanceUID": derived_uid("annotation", *identity),
        "SeriesInstanceUID": derived_uid("annotation series", *identity),
        "Modality": modality,
        "SeriesNumber": 900,
        "InstanceNumber": 1,
        "SeriesDescription": "Annotations",
        "InstanceCreationDate": f"{created:%Y%m%d}",
        "InstanceCreationTime": f"{created:%H%M%S.%f}",
        "Manufacturer": PRODUCT,
        "SoftwareVersions": [VERSION, PHANTOM_MARKER] if is_phantom else VERSION,
    }


def save(path: Path, stack: Stack, annotation: Item) -> Path:
    """Write it with the patient and study of the stack."""
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset = SourceObject(stack.frames[0].instance.header()).dataset(annotation)
    dataset.save_as(path, enforce_file_format=True)
    return path


def image_reference(frame: Frame) -> Item:
    return {
        "ReferencedSOPClassUID": frame.instance.sop_class_uid,
        "ReferencedSOPInstanceUID": frame.instance.sop_uid,
        "ReferencedFrameNumber": frame.number,
    }


def frame_and_pixels(mark: Mark, stack: Stack) -> tuple[Frame, Floats]:
    """The mark's image, and its (x, y) pairs measured from that image's outer corner."""
    index = mark.slice_on(stack.grid)
    if index is None:
        raise InputError("The mark does not lie in a slice of the series")
    return stack.frames[index], stack.grid.to_index(mark.points_mm)[:, :0:-1] + 0.5


def graphics(shape: Shape, pixels: Floats) -> list[tuple[str, Floats]]:
    """The graphic types and points that draw a shape, in a presentation state or a report."""
    if shape is Shape.CROSS:
        return [("POLYLINE", pixels[:2]), ("POLYLINE", pixels[2:])]
    if shape is Shape.POLYGON:
        return [("POLYLINE", np.concatenate([pixels, pixels[:1]]))]
    return [("POLYLINE" if shape is Shape.LINE else shape.upper(), pixels)]


def _annotation(mark: Mark, stack: Stack) -> Item:
    frame, pixels = frame_and_pixels(mark, stack)
    label = {
        "AnchorPointAnnotationUnits": "PIXEL",
        "UnformattedTextValue": mark.label,
        "AnchorPoint": pixels[0].tolist(),
        "AnchorPointVisibility": "N",
    }
    return {
        "ReferencedImageSequence": image_reference(frame),
        "GraphicLayer": _LAYER,
        "TextObjectSequence": label if mark.label else None,
        "GraphicObjectSequence": [
            {
                "GraphicAnnotationUnits": "PIXEL",
                "GraphicDimensions": 2,
                "NumberOfGraphicPoints": len(points),
                "GraphicData": points.ravel().tolist(),
                "GraphicType": kind,
                "GraphicFilled": "N" if mark.shape in (Shape.ELLIPSE, Shape.POLYGON) else None,
            }
            for kind, points in graphics(mark.shape, pixels)
        ],
    }
