"""Reads the marks of a measurement report (TID 1500), as OHIF, DWV and highdicom write it."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from pydicom import Dataset
from pydicom.uid import BasicTextSRStorage

from pipelines.dicom.parser import ParsedHeader, opened
from pipelines.errors import InputError
from pipelines.imaging.study import Instance
from pipelines.regions import concepts
from pipelines.regions.annotation import (
    MAX_GRAPHICS,
    Annotation,
    Drawing,
    ImageReference,
    series_of_images,
)
from pipelines.regions.fields import check_coordinates, check_count, created, items, text, values
from pipelines.regions.labels import may_hold_ask, pipelines_named
from pipelines.regions.marks import Shape
from pipelines.regions.readers.strokes import UNREADABLE, Stroke, assemble, stroke_of

_AREA = ("42798000", "G-A166")
_ANGLE = "1483009"
_REFERENCE_POINTS = "122438"
"""Where DWV keeps an arrow's tail and the place of a label."""
# Cornerstone ends its tracking identifier with the name of the tool.
_NOT_MARKS = ("Angle", "CobbAngle", "Calibration", "CalibrationLine", "KeyImage")

_Place = tuple[str, int | None, str]
"""An image and its frame number, or else a frame of reference."""


def may_hold_marks(instance: Instance) -> bool:
    """Tells from its bytes whether a report is worth parsing, since a long one takes seconds."""
    # Past the file meta information, where the spool notes a called title such as COREAD_SKIN.
    with opened(instance.path, ParsedHeader()) as (data, start):
        if data.find(b"SCOORD", start) >= 0:
            return True
        # DWV saves marks in this class too, but prose that mentions an analysis asks for none.
        return instance.sop_class_uid != BasicTextSRStorage and may_hold_ask(data, start)


def read_report(instance: Instance, header: Dataset) -> Annotation:
    """Reads the marks and labels of a measurement report."""
    evidence = items(header, "CurrentRequestedProcedureEvidenceSequence") + items(
        header, "PertinentOtherEvidenceSequence"
    )
    series: dict[str, str] = {}
    elsewhere: dict[str, str] = {}
    for study in evidence:
        same = text(study, "StudyInstanceUID") in ("", text(header, "StudyInstanceUID"))
        (series if same else elsewhere).update(
            series_of_images(items(study, "ReferencedSeriesSequence"), "ReferencedSOPSequence")
        )
    title, saved = text(header, "SeriesDescription"), created(header)
    texts, drawings, problem = [title], [], ""
    groups = list(_groups(header))
    graphics = sum("GraphicData" in item for group in groups for item in group)
    check_count(graphics, MAX_GRAPHICS, instance, "graphics")
    for group in groups:
        label = " ".join(filter(pipelines_named, map(_words, group)))
        texts.append(label)
        marks, is_whole = _marks(group, header)
        problem = problem if is_whole else UNREADABLE
        drawings += [
            Drawing(
                instance=instance,
                shape=stroke.shape,
                points=stroke.points,
                label=label or (title if pipelines_named(title) else ""),
                created=saved,
                image=ImageReference(series.get(sop_uid, ""), sop_uid) if sop_uid else None,
                frame_number=frame_number,
                frame_of_reference_uid=frame_of_reference_uid,
                tracking_uid=_value(group, concepts.TRACKING_UID.value, "UID"),
            )
            for (sop_uid, frame_number, frame_of_reference_uid), stroke in marks
            if sop_uid not in elsewhere
        ]
    return Annotation(drawings=tuple(drawings), texts=tuple(texts), problem=problem)


def _groups(container: Dataset) -> Iterator[list[Dataset]]:
    """For each container, the items below it that lie in no container of their own.

    DWV 0.34 has no containers: there each graphic holds its own identifier, label and numbers.
    """
    group = [container] if "GraphicData" in container else []
    waiting = items(container, "ContentSequence")[::-1]
    while waiting:
        item = waiting.pop()
        if item.get("ValueType") == "CONTAINER" or _is_tracked_graphic(item):
            yield from _groups(item)
        else:
            group.append(item)
            waiting += items(item, "ContentSequence")[::-1]
    yield group


def _is_tracked_graphic(item: Dataset) -> bool:
    below = map(_concept, items(item, "ContentSequence"))
    return "GraphicData" in item and concepts.TRACKING_ID.value in below


def _marks(group: list[Dataset], root: Dataset) -> tuple[list[tuple[_Place, Stroke]], bool]:
    """The group's marks, and whether every graphic in it could be read."""
    tool = _value(group, concepts.TRACKING_ID.value, "TextValue").rpartition(":")[2]
    numbers = {_concept(item) for item in group if item.get("ValueType") == "NUM"}
    if tool in _NOT_MARKS or numbers == {_ANGLE}:
        return [], True
    closed = tool.lower() == "rectangleroi" or not numbers.isdisjoint(_AREA)
    marks: list[tuple[_Place, Stroke]] = []
    is_whole = True
    strokes: dict[_Place, list[Stroke]] = defaultdict(list)
    for item in group:
        if (
            item.get("ValueType") not in ("SCOORD", "SCOORD3D")
            or _concept(item) == _REFERENCE_POINTS
        ):
            continue
        points = np.array(values(item, "GraphicData"), dtype=float)
        place: _Place
        if item.ValueType == "SCOORD":
            points, place = points.reshape(-1, 2)[:, ::-1] - 0.5, _selected_from(item, root)
        else:
            points, place = points.reshape(-1, 3), ("", None, item.ReferencedFrameOfReferenceUID)
        kind = "POINT" if tool == "ArrowAnnotate" else text(item, "GraphicType")
        if stroke := stroke_of(kind, check_coordinates(points, "A mark"), closed=closed):
            strokes[place].append(stroke)
        else:
            is_whole = False
    for place, drawn in strokes.items():
        # A further point is where the label was dragged to.
        shapes = [stroke for stroke in drawn if stroke.shape is not Shape.POINT] or drawn[:1]
        marks += ((place, stroke) for stroke in assemble(shapes, []))
    return marks, is_whole


def _selected_from(coordinates: Dataset, root: Dataset) -> _Place:
    for item in items(coordinates, "ContentSequence"):
        if path := values(item, "ReferencedContentItemIdentifier"):
            item = root
            for position in path[1:]:
                item = item.ContentSequence[position - 1]
        for image in items(item, "ReferencedSOPSequence"):
            numbers = values(image, "ReferencedFrameNumber")
            return str(image.ReferencedSOPInstanceUID), int(numbers[0]) if numbers else None, ""
    raise InputError("A mark in a measurement report does not name its image")


def _concept(item: Dataset) -> str:
    return "".join(text(code, "CodeValue") for code in items(item, "ConceptNameCodeSequence"))


def _value(group: list[Dataset], concept: str, keyword: str) -> str:
    return next((text(item, keyword) for item in group if _concept(item) == concept), "")


def _words(item: Dataset) -> str:
    """Cornerstone saves a label as a comment, or in older versions as the meaning of a code."""
    meanings = (text(code, "CodeMeaning") for code in items(item, "ConceptCodeSequence"))
    return " ".join([text(item, "TextValue"), *meanings]).strip()
