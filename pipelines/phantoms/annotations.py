"""Writes a phantom's outlines and marks as the files that editors and viewers save."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from highdicom.seg import SegmentDescription
from pydicom import uid
from pydicom.sr.codedict import codes as standard

from pipelines import codes
from pipelines.arrays import Flags, Floats
from pipelines.dicom.writing import dataset_of
from pipelines.identity import derived_uid
from pipelines.imaging import Mask, Stack
from pipelines.regions import concepts, saving
from pipelines.regions.marks import Mark, Shape, caliper_across
from pipelines.regions.saving import identity_of, new_annotation, save
from pipelines.regions.writers import content
from pipelines.regions.writers.content import ContentNode, coded
from pipelines.regions.writers.frames import reference_to
from pipelines.regions.writers.report import language_and_observer, measurement_report
from pipelines.regions.writers.segmentation import segmentation

__all__ = [
    "Mark",
    "Shape",
    "caliper_across",
    "write_measurement_report",
    "write_presentation_state",
    "write_rtstruct",
    "write_seg",
]

CREATED = datetime(2026, 1, 1, 12)
"""The default time of saving. Give a later one to a correction."""

_LENGTH = codes.Code("410668003", "SCT", "Length")
_TOOLS = {
    Shape.POINT: "Probe",
    Shape.LINE: "Length",
    Shape.CROSS: "Bidirectional",
    Shape.ELLIPSE: "EllipticalROI",
    Shape.POLYGON: "PlanarFreehandROI",
}


def write_presentation_state(
    path: Path, stack: Stack, marks: Sequence[Mark], *, created: datetime = CREATED
) -> Path:
    """Write marks as a presentation state."""
    return saving.write_presentation_state(path, stack, marks, created=created)


def write_rtstruct(
    path: Path, stack: Stack, masks: Mapping[str, Mask], *, created: datetime = CREATED
) -> Path:
    """Write a structure for each mask on `stack.grid`. highdicom has no class for these."""
    new = new_annotation(stack, uid.RTStructureSetStorage, created, _digest(masks))
    study = {
        "ReferencedSOPClassUID": "1.2.840.10008.3.1.2.3.1",
        "ReferencedSOPInstanceUID": new.source.header.StudyInstanceUID,
        "RTReferencedSeriesSequence": {
            "SeriesInstanceUID": stack.series_uid,
            "ContourImageSequence": [reference_to(frame).item() for frame in stack.frames],
        },
    }
    frame_uid, numbered = stack.frame_of_reference_uid, list(enumerate(masks, start=1))
    structures = {
        "SOPClassUID": uid.RTStructureSetStorage,
        "Modality": "RTSTRUCT",
        "StructureSetLabel": "Outlines",
        "StructureSetDate": "",
        "OperatorsName": "",
        "FrameOfReferenceUID": frame_uid,
        "PositionReferenceIndicator": "",
        "ReferencedFrameOfReferenceSequence": {
            "FrameOfReferenceUID": frame_uid,
            "RTReferencedStudySequence": study,
        },
        "StructureSetROISequence": [
            {
                "ROINumber": number,
                "ReferencedFrameOfReferenceUID": frame_uid,
                "ROIName": label,
                "ROIGenerationAlgorithm": "MANUAL",
            }
            for number, label in numbered
        ],
        "ROIContourSequence": [
            {"ReferencedROINumber": number, "ContourSequence": _contours(masks[label], stack)}
            for number, label in numbered
        ],
        "RTROIObservationsSequence": [
            {
                "ObservationNumber": number,
                "ReferencedROINumber": number,
                "RTROIInterpretedType": "",
                "ROIInterpreter": "",
            }
            for number, _ in numbered
        ],
    }
    new.complete(dataset := dataset_of(**structures))
    return save(path, dataset)


def write_seg(
    path: Path, stack: Stack, masks: Mapping[str, Mask], *, created: datetime = CREATED
) -> Path:
    """Write a binary segment for each mask on `stack.grid`."""
    new = new_annotation(stack, uid.SegmentationStorage, created, _digest(masks))
    segments = [
        SegmentDescription(number, label, coded(codes.TISSUE), coded(codes.TISSUE), "MANUAL")
        for number, label in enumerate(masks, start=1)
    ]
    return save(path, segmentation(new, stack, list(masks.values()), segments))


def write_measurement_report(
    path: Path, stack: Stack, marks: Sequence[Mark], *, created: datetime = CREATED
) -> Path:
    """Write a report laid out as OHIF's: a group for each mark, with its label as a comment."""
    new = new_annotation(stack, uid.Comprehensive3DSRStorage, created, identity_of(marks))
    groups = [_group(mark, stack, derived_uid(new.sop_uid, i)) for i, mark in enumerate(marks)]
    images = dict.fromkeys(reference_to(saving.frame_and_pixels(mark, stack)[0]) for mark in marks)
    observer = language_and_observer(derived_uid("phantom viewer"), "Viewer", "phantom")
    sections = [content.container(concepts.IMAGING_MEASUREMENTS, groups)]
    return save(path, measurement_report(new, observer, sections, list(images), is_drawable=True))


def _group(mark: Mark, stack: Stack, tracking_uid: str) -> ContentNode:
    frame, pixels = saving.frame_and_pixels(mark, stack)
    items = []
    for kind, points in saving.graphics(mark.shape, pixels):
        drawn = content.graphic(standard.DCM.SourceOfMeasurement, points, reference_to(frame), kind)
        drawn = drawn._replace(relationship="INFERRED FROM")
        length_mm = np.hypot(*(np.ptp(points, axis=0) * stack.grid.spacing_mm[:0:-1]))
        items.append(content.number(_LENGTH, length_mm, codes.MILLIMETRE, drawn))
    if mark.label:
        items.append(content.text(standard.DCM.Comment, mark.label))
    return content.group(f"Cornerstone3DTools@^0.1.0:{_TOOLS[mark.shape]}", tracking_uid, items)


def _digest(masks: Mapping[str, Mask]) -> object:
    return [(key, mask.corner, np.packbits(mask.voxels).tobytes()) for key, mask in masks.items()]


def _contours(mask: Mask, stack: Stack) -> list[dict[str, Any]] | None:
    contours = [
        {
            "ContourImageSequence": reference_to(stack.frames[index]).item(),
            "ContourGeometricType": "CLOSED_PLANAR",
            "NumberOfContourPoints": len(points),
            "ContourData": stack.grid.to_patient(np.insert(points, 0, index, axis=1))
            .round(4)
            .ravel()
            .tolist(),
        }
        for index, pixels in enumerate(mask.voxels, start=mask.corner[0])
        for points in (border + mask.corner[1:] for border in _borders(pixels))
    ]
    return contours or None


def _borders(pixels: Flags) -> list[Floats]:
    """Closed lines halfway between the pixels inside and outside."""
    from contourpy import contour_generator

    lines = contour_generator(z=np.pad(pixels, 1).astype(float)).lines(0.5)
    return [np.asarray(line)[:-1, ::-1] - 1 for line in lines]
