"""Reads a Segmentation (PS3.3 A.51): binary, fractional or label map, on any grid."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pydicom import Dataset

from pipelines.arrays import Floats
from pipelines.errors import InputError
from pipelines.imaging.study import Instance
from pipelines.regions.annotation import (
    MAX_OUTLINES,
    Annotation,
    Outline,
    origin_of,
    references,
    series_of_images,
)
from pipelines.regions.fields import check_coordinates, check_count, created, items, text
from pipelines.regions.geometry.planes import MAX_SIDE, FilledPlane, Planes
from pipelines.regions.readers.seg_pixels import decode_segment_frames

MAX_FRAMES = 20_000


@dataclass(frozen=True)
class _Frame:
    index: int
    segment: int | None
    """None in a label map, whose frames hold every segment."""
    position_mm: Floats | None
    images: tuple[str, ...]


def read_segmentation(instance: Instance, header: Dataset) -> Annotation:
    """Lists the segments that have frames, without decoding any."""
    frames = _frames(header)
    series = series_of_images(
        items(header, "ReferencedSeriesSequence"), "ReferencedInstanceSequence"
    )
    elsewhere = series_of_images(
        items(
            header, "StudiesContainingOtherReferencedInstancesSequence", "ReferencedSeriesSequence"
        ),
        "ReferencedInstanceSequence",
    )
    named = {sop: "" for frame in frames for sop in frame.images} | elsewhere | series
    images = references(named)
    row_step, column_step, _ = _geometry(header)
    down, across = row_step * header.Rows, column_step * header.Columns
    corners = np.array([0 * down, down, across, down + across])
    positions: dict[int | None, list[Floats]] = defaultdict(list)
    sources: dict[int | None, list[tuple[str, ...]]] = defaultdict(list)
    for frame in frames:
        sources[frame.segment].append(frame.images)
        if frame.position_mm is None:
            raise InputError("A segmentation does not say where its frames lie in the patient")
        positions[frame.segment].append(frame.position_mm)
    extents = {
        key: (np.array(at)[:, None] + corners).reshape(-1, 3) for key, at in positions.items()
    }
    # Images of another study will not arrive with this one.
    awaited = {sop: uid for sop, uid in named.items() if sop not in elsewhere}
    lies_on = {
        key: references({sop: awaited[sop] for own in of_frames for sop in own if sop in awaited})
        for key, of_frames in sources.items()
        if all(map(any, of_frames)) or not awaited
    }
    check_count(len(header.SegmentSequence), MAX_OUTLINES, instance, "segments")
    saved = created(header)
    outlines = tuple(
        Outline(
            instance=instance,
            number=number,
            label=text(segment, "SegmentLabel"),
            meaning=" ".join(
                text(code, "CodeMeaning")
                for code in items(segment, "SegmentedPropertyTypeCodeSequence")
            ),
            created=saved,
            origin=origin_of(text(segment, "SegmentAlgorithmType")),
            tracking_uid=text(segment, "TrackingUID"),
            frame_of_reference_uid=text(header, "FrameOfReferenceUID"),
            images=images,
            lies_on=lies_on.get(number if number in extents else None),
            extent_mm=extents[number if number in extents else None],
        )
        for segment in header.SegmentSequence
        # Zero is a label map's background.
        if (number := int(segment.SegmentNumber)) and (number in extents or None in extents)
    )
    return Annotation(outlines=outlines)


class Segments:
    """A segmentation's frames, listed once so that many segments cost no more than their frames."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset, self._geometry = dataset, _geometry(dataset)
        self._frames: dict[int | None, list[_Frame]] = defaultdict(list)
        for frame in _frames(dataset):
            self._frames[frame.segment].append(frame)

    def planes(self, outline: Outline) -> Planes:
        """Decodes the frames of one segment."""
        dataset, frames = self._dataset, self._frames[None] or self._frames[outline.number]
        indices = [frame.index for frame in frames]
        lowest = _lowest_inside(dataset, indices)
        planes = []
        for frame, pixels in zip(frames, decode_segment_frames(dataset, indices), strict=True):
            inside = pixels == outline.number if frame.segment is None else pixels >= lowest
            planes.append(FilledPlane.cropped(np.asarray(frame.position_mm), inside))
        found = Planes(tuple(planes), *self._geometry)
        # Slice Thickness is often all that is given, and slices may overlap or leave gaps.
        spaced = _measures(dataset).get("SpacingBetweenSlices")
        if not spaced and outline.drawn_on and found.has_pixels_of(outline.drawn_on):
            return replace(found, step_mm=found.slice_mm_on(outline.drawn_on))
        return found


def _lowest_inside(dataset: Dataset, indices: list[int]) -> float:
    """The value from which a pixel belongs to the segment that these frames hold."""
    if dataset.SegmentationType != "FRACTIONAL":
        return 1
    stated = int(dataset.get("MaximumFractionalValue") or 255)
    highest = max(pixels.max() for pixels in decode_segment_frames(dataset, indices))
    if stated / 2 <= highest <= stated:
        return stated / 2
    counts = np.zeros(2**16, dtype=int)
    for pixels in decode_segment_frames(dataset, range(int(dataset.get("NumberOfFrames") or 1))):
        counts += np.bincount(pixels.ravel(), minlength=len(counts))
    levels = set(np.flatnonzero(counts).tolist()) - {0}
    if levels and stated / 2 <= max(levels) <= stated:
        return stated / 2
    # Some viewers save a plain mask as fractional, and leave 1 or the segment's number in it.
    numbers = {int(segment.SegmentNumber) for segment in dataset.SegmentSequence}
    if levels <= {1, *numbers} or levels == {255}:
        return 1
    raise InputError(
        f"A segmentation's fractional values reach {max(levels)}, which is "
        f"{'above' if max(levels) > stated else 'under half of'} its stated maximum of {stated}"
    )


def _frames(header: Dataset) -> list[_Frame]:
    if int(header.get("NumberOfFrames") or 1) > MAX_FRAMES:
        raise InputError(f"A segmentation is over the limit of {MAX_FRAMES:,} frames")
    if max(header.Rows, header.Columns) > MAX_SIDE:
        raise InputError(f"A segmentation is over the limit of {MAX_SIDE} pixels a side")
    if int(header.get("NumberOfFrames") or 1) != len(header.PerFrameFunctionalGroupsSequence):
        raise InputError("A segmentation is damaged: it does not describe each of its frames once")
    frames = []
    for index, groups in enumerate(header.PerFrameFunctionalGroupsSequence):
        segment = _macro(header, groups, "SegmentIdentificationSequence")
        position = _macro(header, groups, "PlanePositionSequence").get("ImagePositionPatient")
        sources = items(groups, "DerivationImageSequence", "SourceImageSequence")
        frames.append(
            _Frame(
                index,
                None
                if header.SegmentationType == "LABELMAP"
                else int(segment.ReferencedSegmentNumber),
                _vector(position, 3) if position else None,
                tuple(text(source, "ReferencedSOPInstanceUID") for source in sources),
            )
        )
    return frames


def _geometry(header: Dataset) -> tuple[Floats, Floats, float | None]:
    """The steps from row to row and column to column, and between slices if it is given."""
    frames = header.PerFrameFunctionalGroupsSequence
    measures = _measures(header)
    orientations = {
        tuple(_macro(header, groups, "PlaneOrientationSequence").get("ImageOrientationPatient", ()))
        for groups in frames
    }
    if () in orientations or not measures.get("PixelSpacing"):
        raise InputError("A segmentation does not give its orientation and pixel spacing")
    cosines = np.array([_vector(orientation, 6) for orientation in orientations])
    if np.ptp(cosines, axis=0).max() > 0.01:
        raise InputError("A segmentation's frames are not parallel")
    axes, spacing = cosines[0].reshape(2, 3), _vector(measures.PixelSpacing, 2)
    if spacing.min() < 0.01 or not np.allclose(axes @ axes.T, np.eye(2), atol=0.05):
        raise InputError("A segmentation has an impossible orientation or pixel spacing")
    step = measures.get("SpacingBetweenSlices") or measures.get("SliceThickness")
    step_mm = abs(float(_vector([step], 1)[0])) if step else None
    return axes[1] * spacing[0], axes[0] * spacing[1], step_mm


def _measures(header: Dataset) -> Dataset:
    return _macro(header, header.PerFrameFunctionalGroupsSequence[0], "PixelMeasuresSequence")


def _macro(header: Dataset, groups: Dataset, keyword: str) -> Dataset:
    found = items(groups, keyword) or items(header, "SharedFunctionalGroupsSequence", keyword)
    return found[0] if found else Dataset()


def _vector(numbers: Any, length: int) -> Floats:
    return check_coordinates(np.array(numbers, dtype=float).reshape(length), "A segmentation")
