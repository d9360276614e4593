"""Reads the marks of a presentation state of any class (PS3.3 C.10.5, C.11.28)."""

from collections import defaultdict
from dataclasses import dataclass, field, replace

import numpy as np
from pydicom import Dataset

from pipelines.arrays import Floats
from pipelines.errors import InputError
from pipelines.imaging.study import Instance
from pipelines.regions.annotation import (
    MAX_GRAPHICS,
    Annotation,
    Drawing,
    ImageReference,
    series_of_images,
)
from pipelines.regions.fields import check_coordinates, check_count, created, items, text, values
from pipelines.regions.labels import pipelines_named
from pipelines.regions.marks import Shape
from pipelines.regions.readers.strokes import UNREADABLE, Stroke, assemble, stroke_of

_Image = tuple[str, int | None]
"""A SOP Instance UID and frame number."""

_BESIDE_SIZES, _BESIDE_PIXELS = 2, 50
"""A note that points at a place farther than both from every mark means another lesion."""


@dataclass(frozen=True)
class _Note:
    """A text that asks for a pipeline and has yet to find its mark."""

    label: str
    place: Floats | None
    points_at_place: bool


@dataclass
class _Canvas:
    """Everything drawn on one image."""

    strokes: list[Stroke] = field(default_factory=list)
    text_boxes: list[Floats] = field(default_factory=list)
    notes: list[_Note] = field(default_factory=list)
    problem: str = ""


def read_presentation_state(instance: Instance, header: Dataset) -> Annotation:
    """Reads the marks and labels of a presentation state."""
    shown = _shown_series(header)
    series = series_of_images(shown, "ReferencedImageSequence")
    every_image = _images([one for item in shown for one in items(item, "ReferencedImageSequence")])
    canvases: dict[_Image, _Canvas] = defaultdict(_Canvas)
    title = " ".join(text(header, keyword) for keyword in ("ContentLabel", "ContentDescription"))
    texts, problems = [title], []
    layers = items(header, "GraphicAnnotationSequence")
    in_space = items(header, "VolumetricAnnotationSequence")
    kinds = ("GraphicObjectSequence", "CompoundGraphicSequence", "TextObjectSequence")
    graphics = len(in_space) + sum(len(items(layer, kind)) for layer in layers for kind in kinds)
    check_count(graphics, MAX_GRAPHICS, instance, "graphics")
    for layer in layers:
        texts += _texts(layer)
        images = _images(items(layer, "ReferencedImageSequence")) or every_image
        if "VolumetricPresentationStateInputSequence" in header:
            images = []
        if len(images) == 1:
            _draw(canvases[images[0]], layer, _Units(header, images[0][0]))
        elif items(layer, "GraphicObjectSequence") or items(layer, "CompoundGraphicSequence"):
            saved_for = "several images at once" if images else "a view and not for an image"
            problems.append(f"A mark was saved for {saved_for}, so its slice is unknown")
    saved = created(header)

    def drawing(stroke: Stroke) -> Drawing:
        return Drawing(
            instance=instance,
            shape=stroke.shape,
            points=stroke.points,
            label=stroke.label or (title if pipelines_named(title) else ""),
            created=saved,
            tracking_uid=stroke.tracking_uid,
        )

    drawings: list[Drawing] = []
    for (sop_uid, frame_number), canvas in canvases.items():
        image = ImageReference(series.get(sop_uid, ""), sop_uid)
        marks, pointers = _labelled(assemble(canvas.strokes, canvas.text_boxes), canvas.notes)
        drawings += (
            replace(drawing(one), image=image, frame_number=frame_number, is_note=one in pointers)
            for one in (*marks, *pointers)
        )
        problems.append(canvas.problem)
    frame_uid = text(header, "FrameOfReferenceUID")
    for item in in_space:
        texts += _texts(item)
        points = np.array(values(item, "GraphicData"), dtype=float).reshape(-1, 3)
        if stroke := stroke_of(text(item, "GraphicType"), check_coordinates(points, "A mark")):
            marks = assemble([stroke.also_labelled(*filter(pipelines_named, _texts(item)))], [])
            drawings += (replace(drawing(one), frame_of_reference_uid=frame_uid) for one in marks)
        else:
            problems.append(UNREADABLE)
    problem = next(filter(None, problems), "")
    return Annotation(drawings=tuple(drawings), texts=tuple(texts), problem=problem)


def _shown_series(header: Dataset) -> list[Dataset]:
    """In a blend, marks lie on the images that give the view its geometry (C.11.14, C.11.33)."""
    blended = items(header, "BlendingSequence")
    underlying = [item for item in blended if text(item, "BlendingPosition") == "UNDERLYING"]
    inputs = items(header, "AdvancedBlendingSequence")
    return [item for item in inputs if text(item, "GeometryForDisplay") == "TRUE"] or [
        series
        for item in underlying or [header]
        for series in items(item, "ReferencedSeriesSequence")
    ]


def _texts(item: Dataset) -> list[str]:
    return [text(note, "UnformattedTextValue") for note in items(item, "TextObjectSequence")]


def _images(references: list[Dataset]) -> list[_Image]:
    return list(
        dict.fromkeys(
            (text(image, "ReferencedSOPInstanceUID"), None if number is None else int(number))
            for image in references
            for number in values(image, "ReferencedFrameNumber") or [None]
        )
    )


@dataclass(frozen=True)
class _Units:
    header: Dataset
    sop_uid: str

    def pixels(self, item: Dataset, units: str, *keywords: str) -> Floats:
        """The (row, column) pairs of some attributes that hold (x, y)."""
        numbers = [number for keyword in keywords for number in values(item, keyword)]
        points = np.array(numbers, dtype=float).reshape(-1, 2)
        if len(points) and text(item, units) == "DISPLAY":
            points = self._from_display(points)
        elif len(points) and text(item, units) != "PIXEL":
            raise InputError("A mark is in neither PIXEL nor DISPLAY units")
        return check_coordinates(points[:, ::-1] - 0.5, "A mark")

    def _from_display(self, fractions: Floats) -> Floats:
        """Undo the flip, then the clockwise rotation, then the choice of area (C.10.4, C.10.6)."""
        x, y = fractions.T
        if text(self.header, "ImageHorizontalFlip") == "Y":
            x = 1 - x
        for _ in range(int(self.header.get("ImageRotation") or 0) // 90 % 4):
            x, y = y, 1 - x
        for area in items(self.header, "DisplayedAreaSelectionSequence"):
            named = [sop_uid for sop_uid, _ in _images(items(area, "ReferencedImageSequence"))]
            if not named or self.sop_uid in named:
                first, last = np.sort(
                    [area.DisplayedAreaTopLeftHandCorner, area.DisplayedAreaBottomRightHandCorner],
                    axis=0,
                )
                return np.asarray(first - 1 + np.stack([x, y], axis=1) * (last - first + 1))
        raise InputError("A mark is in DISPLAY units, but its displayed area is not given")


def _draw(canvas: _Canvas, layer: Dataset, units: _Units) -> None:
    drawn: list[tuple[Dataset, Stroke]] = []
    compounds = items(layer, "CompoundGraphicSequence")
    for compound in compounds:
        drawn += ((compound, stroke) for stroke in _compound(compound, units))
    # Each compound graphic is repeated as simple ones, for viewers that cannot draw it.
    repeated = {compound.get("CompoundGraphicInstanceID") for compound in compounds} - {None}
    for graphic in items(layer, "GraphicObjectSequence"):
        if graphic.get("CompoundGraphicInstanceID") not in repeated:
            points = units.pixels(graphic, "GraphicAnnotationUnits", "GraphicData")
            if stroke := stroke_of(text(graphic, "GraphicType"), points):
                drawn.append((graphic, replace(stroke, tracking_uid=text(graphic, "TrackingUID"))))
            else:
                canvas.problem = UNREADABLE
    labels = [text(item, "TrackingID") for item, _ in drawn]
    labels = [label if pipelines_named(label) else "" for label in labels]
    for note in items(layer, "TextObjectSequence"):
        corners = ("BoundingBoxTopLeftHandCorner", "BoundingBoxBottomRightHandCorner")
        box = units.pixels(note, "BoundingBoxAnnotationUnits", *corners)
        anchor = units.pixels(note, "AnchorPointAnnotationUnits", "AnchorPoint")
        if len(box) == 2:
            canvas.text_boxes.append(box)
        if not pipelines_named(label := text(note, "UnformattedTextValue")):
            continue
        if linked := [at for at, (item, _) in enumerate(drawn) if _linked(item, note)]:
            for at in linked:
                labels[at] = label
        else:
            place = anchor if len(anchor) else box
            shown = bool(len(anchor)) and text(note, "AnchorPointVisibility") == "Y"
            canvas.notes.append(_Note(label, place.mean(axis=0) if len(place) else None, shown))
    canvas.strokes += (
        replace(stroke, label=label) for (_, stroke), label in zip(drawn, labels, strict=True)
    )


def _linked(graphic: Dataset, note: Dataset) -> bool:
    keywords = ("CompoundGraphicInstanceID", "GraphicGroupID", "TrackingUID")
    return any(text(note, key) and text(note, key) == text(graphic, key) for key in keywords)


def _compound(item: Dataset, units: _Units) -> list[Stroke]:
    """C.10.5.1.3. Axes and cut, range and infinite lines mark no lesion."""
    kind = text(item, "CompoundGraphicType")
    points = units.pixels(item, "CompoundGraphicUnits", "GraphicData")
    if kind in ("RECTANGLE", "ELLIPSE"):
        box = [(0, 0), (0, 1), (1, 1), (1, 0)]
        axes = [(0.5, 0), (0.5, 1), (0, 0.5), (1, 0.5)]
        points = points[0] + np.array(box if kind == "RECTANGLE" else axes) * (
            points[1] - points[0]
        )
    if angle := np.radians(float(item.get("RotationAngle") or 0)):
        (pivot,) = units.pixels(item, "CompoundGraphicUnits", "RotationPoint")
        turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        points = check_coordinates(pivot + (points - pivot) @ turn, "A mark")
    if kind in ("RULER", "MULTILINE"):
        return [
            Stroke(Shape.LINE, ends) for ends in points.reshape(-1, 2, 2) if np.ptp(ends, 0).any()
        ]
    if kind in ("ARROW", "CROSSHAIR"):
        return [Stroke(Shape.POINT, points[[0]])]
    if kind in ("RECTANGLE", "ELLIPSE"):
        return [Stroke(Shape.POLYGON if kind == "RECTANGLE" else Shape.ELLIPSE, points)]
    return []


def _labelled(marks: list[Stroke], notes: list[_Note]) -> tuple[list[Stroke], list[Stroke]]:
    """Each note labels the nearest mark, on any layer. Those that point elsewhere become points."""
    pointers = []
    for note in notes:
        distances = [0 if note.place is None else mark.distance_to(note.place) for mark in marks]
        beside = [
            at
            for at, mark in enumerate(marks)
            if not note.points_at_place
            or distances[at] <= max(_BESIDE_SIZES * mark.size, _BESIDE_PIXELS)
        ]
        if beside:
            nearest = min(beside, key=distances.__getitem__)
            marks[nearest] = marks[nearest].also_labelled(note.label)
        elif note.points_at_place and note.place is not None:
            pointers.append(Stroke(Shape.POINT, note.place[None], note.label))
    return marks, pointers
