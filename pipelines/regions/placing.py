"""Places saved marks in the patient, and joins polygons traced slice by slice into outlines."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from pipelines.arrays import Floats
from pipelines.findings import Origin
from pipelines.imaging.study import Instance, Stack, Study
from pipelines.regions.annotation import Drawing, Outline
from pipelines.regions.growing.series import series_beside
from pipelines.regions.marks import Mark, Shape

_MIN_TRACED_SLICES = 3
_IN_SLICE_MM = 0.02
_ARROW_REACH, _NOTE_REACH = 0.55, 2.5
"""From a measurement's centre, in lengths of it."""


@dataclass(frozen=True, eq=False)
class PlacedMark:
    """A saved drawing, placed in the patient as a mark."""

    mark: Mark
    drawing: Drawing
    stack: Stack | None
    """What it was drawn on; None for a mark in patient coordinates that does not tell."""
    lies_in: Stack | None = None
    """For a mark in patient coordinates, a stack that has a slice in its very plane."""
    beside: tuple[Stack, ...] = ()
    """The other series that help to grow it."""

    @property
    def frame_of_reference_uid(self) -> str:
        return (self.stack or self.drawing).frame_of_reference_uid

    @property
    def extent_mm(self) -> Floats:
        """A lesion reaches about as far in every direction as its mark does."""
        reach = np.concatenate([np.eye(3), -np.eye(3)]) * self.mark.length_mm / 2
        return self.mark.centre_mm + reach


def place(drawings: Iterable[Drawing], study: Study) -> dict[Drawing, PlacedMark | None]:
    """Places each drawing in the patient; None for one whose image is in no stack of the study."""
    slices = {
        (frame.instance.sop_uid, frame.number or 1): (stack, index)
        for stack in study.stacks
        for frames in stack.all_frames
        for index, frame in enumerate(frames)
    }

    def placed(drawing: Drawing) -> PlacedMark | None:
        if drawing.image is None:
            return _in_space(drawing, study)
        sop_uid = drawing.image.sop_uid
        # Without a frame number, a mark on a multi-frame image could be on any slice.
        number = drawing.frame_number or (0 if (sop_uid, 2) in slices else 1)
        if (sop_uid, number) not in slices:
            return None
        stack, index = slices[sop_uid, number]
        mark = Mark.on_slice(stack.grid, index, drawing.shape, drawing.points, drawing.label)
        return PlacedMark(mark, drawing, stack, beside=series_beside(mark, stack, study.stacks))

    return {drawing: placed(drawing) for drawing in drawings}


def _in_space(drawing: Drawing, study: Study) -> PlacedMark:
    """Patient coordinates name no image, but a mark that lies in a slice was drawn on it."""
    points = drawing.points
    frame_uid = drawing.frame_of_reference_uid
    stacks = [stack for stack in study.stacks if stack.frame_of_reference_uid == frame_uid]
    stacks.sort(key=lambda stack: (not _lies_in_slice(points, stack), stack.reformatted))
    if drawing.shape is Shape.ELLIPSE and len(points) == 2:
        points = np.concatenate([points, _other_diameter(points, stacks)])
    holding = [stack for stack in stacks if _lies_in_slice(points, stack)]
    drawn_on = holding[0] if len(holding) == 1 else None
    mark = Mark(drawing.shape, points, drawing.label)
    lies_in = next(iter(holding), None)
    beside = series_beside(mark, lies_in, stacks) if lies_in else ()
    return PlacedMark(mark, drawing, drawn_on, lies_in, beside)


def _lies_in_slice(points_mm: Floats, stack: Stack) -> bool:
    grid = stack.grid
    index, row, column = grid.to_index(points_mm.mean(axis=0)[None])[0].round()
    if not all(0 <= at < size for at, size in zip((index, row, column), grid.shape, strict=True)):
        return False
    off_mm = (points_mm - grid.origins_mm[int(index)]) @ grid.normal
    return bool(np.abs(off_mm).max() < _IN_SLICE_MM)


def _other_diameter(diameter: Floats, stacks: list[Stack]) -> Floats:
    """A circle is saved without its plane: take a stack's, or else the nearest standard one."""
    radius = (diameter[1] - diameter[0]) / 2
    length_mm = np.linalg.norm(radius)
    normals = np.array([*(stack.grid.normal for stack in stacks), *np.eye(3)[::-1]])
    tilts = np.maximum(np.abs(normals @ radius) / length_mm, 0.01)
    across = np.cross(normals[tilts.argmin()], radius)
    across *= length_mm / np.linalg.norm(across)
    return np.asarray(diameter.mean(axis=0) + np.array([-across, across]))


def sized(labelled: PlacedMark, marks: list[PlacedMark]) -> PlacedMark:
    """Gives a labelled point's label to the measurement that it points at, and returns that.

    In many viewers only an arrow or a note takes a label, which is then a measurement's.
    """
    if labelled.mark.shape is not Shape.POINT:
        return labelled

    def distance_mm(other: PlacedMark) -> float:
        return float(np.linalg.norm(other.mark.centre_mm - labelled.mark.centre_mm))

    def is_within(other: PlacedMark, reach: float) -> bool:
        same_frame = other.frame_of_reference_uid == labelled.frame_of_reference_uid
        return same_frame and distance_mm(other) < reach * other.mark.length_mm

    def is_beside_note(other: PlacedMark) -> bool:
        note, drawing = labelled.drawing, other.drawing
        same_image = (note.image, note.frame_number) == (drawing.image, drawing.frame_number)
        return note.is_note and same_image and is_within(other, _NOTE_REACH)

    if pointed_at := [other for other in marks if is_within(other, _ARROW_REACH)]:
        nearest = min(pointed_at, key=lambda other: other.mark.length_mm)
    else:
        nearest = min(filter(is_beside_note, marks), key=distance_mm, default=labelled)
    return replace(nearest, mark=replace(nearest.mark, label=labelled.mark.label))


def join_tracings(marks: list[PlacedMark]) -> tuple[list[Outline], list[PlacedMark]]:
    """Outlines from the polygons that overlap on consecutive slices, and the other marks.

    This is how a viewer without a 3D editor draws or corrects an outline.
    """
    polygons: dict[tuple[Instance, Stack], list[PlacedMark]] = defaultdict(list)
    for placed in marks:
        stack = placed.stack or placed.lies_in
        if stack and placed.mark.shape is Shape.POLYGON:
            polygons[placed.drawing.instance, stack].append(placed)
    tracings = [
        tracing for (_, stack), saved in polygons.items() for tracing in _tracings(saved, stack)
    ]
    joined = {placed for tracing in tracings for placed in tracing}
    outlines = [_outline(tracing, number) for number, tracing in enumerate(tracings, start=1)]
    return outlines, [placed for placed in marks if placed not in joined]


def _tracings(polygons: list[PlacedMark], stack: Stack) -> list[list[PlacedMark]]:
    indices = [stack.grid.to_index(placed.mark.points_mm) for placed in polygons]
    reach = np.array([0.6, 0, 0])
    low = np.array([points.min(axis=0) for points in indices]) - reach
    high = np.array([points.max(axis=0) for points in indices]) + reach
    group = np.arange(len(polygons))
    for at in range(len(polygons)):
        touching = ((low <= high[at]) & (high >= low[at])).all(axis=1)
        group[np.isin(group, group[touching])] = group[at]
    members = (np.flatnonzero(group == number) for number in np.unique(group))
    return [
        [polygons[at] for at in found]
        for found in members
        if round(np.ptp(low[found, 0])) + 1 >= _MIN_TRACED_SLICES
    ]


def _outline(tracing: list[PlacedMark], number: int) -> Outline:
    drawings = [placed.drawing for placed in tracing]
    contours = tuple(placed.mark.points_mm for placed in tracing)
    return Outline(
        instance=drawings[0].instance,
        number=number,
        label=" ".join(dict.fromkeys(drawing.label for drawing in drawings)).strip(),
        meaning="",
        created=drawings[0].created,
        origin=Origin.MANUAL,
        tracking_uid=drawings[0].tracking_uid,
        frame_of_reference_uid=tracing[0].frame_of_reference_uid,
        images=tuple(dict.fromkeys(drawing.image for drawing in drawings if drawing.image)),
        extent_mm=np.concatenate(contours),
        contours_mm=contours,
    )
