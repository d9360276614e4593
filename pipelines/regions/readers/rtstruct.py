"""Reads an RT Structure Set (PS3.3 A.19)."""

import numpy as np
from pydicom import Dataset

from pipelines.arrays import Floats
from pipelines.imaging import Grid, Instance
from pipelines.regions.annotation import (
    MAX_OUTLINES,
    Annotation,
    Outline,
    origin_of,
    references,
    series_of_images,
)
from pipelines.regions.fields import check_coordinates, check_count, created, items, text
from pipelines.regions.geometry.planes import Planes, planes_of_contours

_XOR = "CLOSEDPLANAR_XOR"
_CLOSED = ("CLOSED_PLANAR", _XOR)


def read_structure_set(instance: Instance, header: Dataset) -> Annotation:
    """Lists the structures that have closed contours, without filling them."""
    studies = items(header, "ReferencedFrameOfReferenceSequence", "RTReferencedStudySequence")
    series = series_of_images(
        [item for study in studies for item in items(study, "RTReferencedSeriesSequence")],
        "ContourImageSequence",
    )
    frames = {
        text(item, "FrameOfReferenceUID")
        for item in items(header, "ReferencedFrameOfReferenceSequence")
    }
    only_frame = min(frames) if len(frames) == 1 else ""
    # Some versions of rt-utils make the frame up. The images that it names are sound.
    made_up = text(header, "ManufacturerModelName") == "rt-utils"
    types = {
        int(item.ReferencedROINumber): text(item, "RTROIInterpretedType")
        for item in items(header, "RTROIObservationsSequence")
    }
    saved, listed = created(header), references(series)
    check_count(len(header.StructureSetROISequence), MAX_OUTLINES, instance, "structures")
    drawn = {int(item.ReferencedROINumber): item for item in items(header, "ROIContourSequence")}
    outlines = []
    for structure in header.StructureSetROISequence:
        number = int(structure.ROINumber)
        if not (contours := _contours(drawn.get(number, Dataset()))):
            continue
        frame_uid = text(structure, "ReferencedFrameOfReferenceUID") or only_frame
        named = [
            [
                text(image, "ReferencedSOPInstanceUID")
                for image in items(one, "ContourImageSequence")
            ]
            for one in contours
        ]
        own = {sop: series.get(sop, "") for of_contour in named for sop in of_contour}
        outlines.append(
            Outline(
                instance=instance,
                number=number,
                label=text(structure, "ROIName"),
                meaning=types.get(number, ""),
                created=saved,
                origin=origin_of(text(structure, "ROIGenerationAlgorithm")),
                tracking_uid="",
                frame_of_reference_uid="" if made_up else frame_uid,
                images=listed + references({sop: "" for sop in own if sop not in series}),
                lies_on=references(own) if all(map(any, named)) else None,
                frame_is_disputed=bool(frames) and frame_uid not in frames,
                extent_mm=np.concatenate([_few_points(contour) for contour in contours]),
            )
        )
    return Annotation(outlines=tuple(outlines))


def structure_planes(outline: Outline, dataset: Dataset, grid: Grid) -> Planes:
    """Fills the contours of one structure."""
    drawn = {int(item.ReferencedROINumber): item for item in dataset.ROIContourSequence}
    contours = _contours(drawn[outline.number])
    xor = any(contour.ContourGeometricType == _XOR for contour in contours)
    return planes_of_contours([_points(_numbers(item)) for item in contours], grid, xor=xor)


def _contours(structure: Dataset) -> list[Dataset]:
    return [
        contour
        for contour in items(structure, "ContourSequence")
        if contour.ContourGeometricType in _CLOSED and _numbers(contour)
    ]


def _numbers(contour: Dataset) -> bytes:
    """Contour Data as stored, because pydicom would build an object for every number."""
    return bytes(contour.get_item("ContourData").value or b"").rstrip(b"\0 ")


def _few_points(contour: Dataset) -> Floats:
    numbers = _numbers(contour).split(b"\\")
    starts = range(0, len(numbers), 3 * (len(numbers) // 24 + 1))
    return _points(b"\\".join(number for at in starts for number in numbers[at : at + 3]))


def _points(numbers: bytes) -> Floats:
    points = np.array([float(number) for number in numbers.split(b"\\")]).reshape(-1, 3)
    return check_coordinates(points, "A structure set")
