"""Writes a phantom's outlines and marks as the files that editors and viewers save."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path

import numpy as np
from pydicom import uid

from pipelines import codes
from pipelines.arrays import Flags
from pipelines.encoding import concepts, content
from pipelines.encoding.elements import Item
from pipelines.identity import VERSION, derived_uid
from pipelines.imaging.grid import Floats, Mask
from pipelines.imaging.study import Frame, Stack
from pipelines.phantoms.writing import dataset_of
from pipelines.regions import saving
from pipelines.regions.marks import Mark, Shape, caliper_across
from pipelines.regions.saving import identity_of, image_reference, new_annotation, save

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
    return saving.write_presentation_state(path, stack, marks, created=created)


def write_rtstruct(
    path: Path, stack: Stack, masks: Mapping[str, Mask], *, created: datetime = CREATED
) -> Path:
    """One structure for each label. The masks lie on `stack.grid`."""
    base = new_annotation(stack, uid.RTStructureSetStorage, "RTSTRUCT", created, _digest(masks))
    study = {
        "ReferencedSOPClassUID": "1.2.840.10008.3.1.2.3.1",
        "ReferencedSOPInstanceUID": _study_uid(stack),
        "RTReferencedSeriesSequence": {
            "SeriesInstanceUID": stack.series_uid,
            "ContourImageSequence": [image_reference(frame) for frame in stack.frames],
        },
    }
    frame_uid, numbered = stack.frame_of_reference_uid, list(enumerate(masks, start=1))
    structures = {
        "StructureSetLabel": "Outlines",
        "StructureSetDate": base["InstanceCreationDate"],
        "StructureSetTime": base["InstanceCreationTime"],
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
    return save(path, stack, base | structures)


def write_seg(
    path: Path, stack: Stack, masks: Mapping[str, Mask], *, created: datetime = CREATED
) -> Path:
    """One binary segment for each label, written by highdicom. The masks lie on `stack.grid`."""
    import highdicom

    base = new_annotation(stack, uid.SegmentationStorage, "SEG", created, _digest(masks))
    tissue = highdicom.sr.CodedConcept(codes.TISSUE.value, "SCT", codes.TISSUE.meaning)
    sources = [item.header() for item in dict.fromkeys(frame.instance for frame in stack.frames)]
    voxels = np.stack([mask.full() for mask in masks.values()], axis=-1)
    if numbers := [frame.number - 1 for frame in stack.frames if frame.number]:
        in_file = np.zeros((int(sources[0].NumberOfFrames), *voxels.shape[1:]), dtype=bool)
        in_file[numbers] = voxels
        voxels = in_file
        # highdicom looks for these only among the shared groups.
        shared = sources[0].SharedFunctionalGroupsSequence[0]
        for keyword in ("PixelMeasuresSequence", "PlaneOrientationSequence"):
            if keyword not in shared:
                shared.add(sources[0].PerFrameFunctionalGroupsSequence[0][keyword])
    dataset = highdicom.seg.Segmentation(
        source_images=sources,
        pixel_array=voxels,
        segmentation_type="BINARY",
        segment_descriptions=[
            highdicom.seg.SegmentDescription(number, label, tissue, tissue, "MANUAL")
            for number, label in enumerate(masks, start=1)
        ],
        series_instance_uid=base["SeriesInstanceUID"],
        series_number=base["SeriesNumber"],
        sop_instance_uid=base["SOPInstanceUID"],
        instance_number=1,
        manufacturer=base["Manufacturer"],
        manufacturer_model_name="phantom",
        software_versions=VERSION,
        device_serial_number="0",
    )
    dataset.update(dataset_of(**base))
    dataset.ContentDate = dataset.SeriesDate = base["InstanceCreationDate"]
    dataset.ContentTime = dataset.SeriesTime = base["InstanceCreationTime"]
    # highdicom draws these at random, and the same seed must give the same bytes.
    for entry in (*dataset.DimensionOrganizationSequence, *dataset.DimensionIndexSequence):
        entry.DimensionOrganizationUID = derived_uid("dimensions", base["SOPInstanceUID"])
    dataset.pop("ContributingEquipmentSequence", None)
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path)
    return path


def write_measurement_report(
    path: Path, stack: Stack, marks: Sequence[Mark], *, created: datetime = CREATED
) -> Path:
    """A TID 1500 report laid out as OHIF's: a group for each mark, with its label as a comment."""
    base = new_annotation(stack, uid.Comprehensive3DSRStorage, "SR", created, identity_of(marks))
    groups = [
        _measurement_group(mark, stack, derived_uid(base["SOPInstanceUID"], number))
        for number, mark in enumerate(marks)
    ]
    images = dict.fromkeys(saving.frame_and_pixels(mark, stack)[0].instance for mark in marks)
    measurements = content.container(concepts.IMAGING_MEASUREMENTS, groups)
    report: Item = content.container(concepts.MEASUREMENT_REPORT, [measurements], "1500") | {
        "RelationshipType": None,
        "ContentDate": base["InstanceCreationDate"],
        "ContentTime": base["InstanceCreationTime"],
        "CompletionFlag": "COMPLETE",
        "VerificationFlag": "UNVERIFIED",
        "ReferencedPerformedProcedureStepSequence": [],
        "PerformedProcedureCodeSequence": [],
        "CurrentRequestedProcedureEvidenceSequence": {
            "StudyInstanceUID": _study_uid(stack),
            "ReferencedSeriesSequence": {
                "SeriesInstanceUID": stack.series_uid,
                "ReferencedSOPSequence": [image_reference(Frame(image)) for image in images],
            },
        },
    }
    return save(path, stack, base | report)


def _measurement_group(mark: Mark, stack: Stack, tracking_uid: str) -> Item:
    frame, pixels = saving.frame_and_pixels(mark, stack)
    tool = f"Cornerstone3DTools@^0.1.0:{_TOOLS[mark.shape]}"
    children = [
        content.text(content.CONTEXT, concepts.TRACKING_ID, tool),
        content.uid(content.CONTEXT, concepts.TRACKING_UID, tracking_uid),
    ]
    for kind, points in saving.graphics(mark.shape, pixels):
        drawn = content.polyline(concepts.SOURCE, points, image_reference(frame))
        drawn |= {"RelationshipType": "INFERRED FROM", "GraphicType": kind}
        length_mm = np.hypot(*(np.ptp(points, axis=0) * stack.grid.spacing_mm[:0:-1]))
        children.append(
            content.number(content.CONTAINS, _LENGTH, length_mm, codes.MILLIMETRE, [drawn])
        )
    if mark.label:
        children.append(content.text(content.CONTAINS, concepts.COMMENT, mark.label))
    return content.container(concepts.MEASUREMENT_GROUP, children)


def _study_uid(stack: Stack) -> str:
    return str(stack.frames[0].instance.header().StudyInstanceUID)


def _digest(masks: Mapping[str, Mask]) -> object:
    return [(key, mask.corner, np.packbits(mask.voxels).tobytes()) for key, mask in masks.items()]


def _contours(mask: Mask, stack: Stack) -> list[Item] | None:
    contours = [
        {
            "ContourImageSequence": image_reference(stack.frames[index]),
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
