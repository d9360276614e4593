"""Makes sense of the strokes that a viewer saves for one image.

A caliper is seldom one line. It comes with end ticks, handles or an arrowhead, a bidirectional
measurement is two lines, and a text box may hang on a leader line.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pipelines.arrays import Floats
from pipelines.errors import InputError
from pipelines.regions.geometry.polygons import farthest_pair
from pipelines.regions.marks import Shape

MAX_STROKES = 64
"""On one image."""

UNREADABLE = "A mark has a shape that cannot be read"

_ORNAMENT_SHARE = 0.35
_DOT_PIXELS = 1.5


@dataclass(frozen=True, eq=False)
class Stroke:
    """One graphic on an image, which may be a mark or only part of one."""

    shape: Shape
    points: Floats
    label: str = ""
    tracking_uid: str = ""

    def also_labelled(self, *labels: str) -> Stroke:
        return replace(self, label=" ".join(filter(None, dict.fromkeys((self.label, *labels)))))

    @cached_property
    def size(self) -> float:
        return math.dist(*farthest_pair(self.points))

    def distance_to(self, point: Floats) -> float:
        """From the nearest place on the stroke's own lines."""
        starts = self.points
        edges = np.roll(starts, -1, axis=0) - starts
        along = ((point - starts) * edges).sum(axis=1) / np.maximum((edges**2).sum(axis=1), 1e-12)
        nearest = starts + np.clip(along, 0, 1)[:, None] * edges
        return float(np.linalg.norm(nearest - point, axis=1).min())


def stroke_of(graphic_type: str, points: Floats, *, closed: bool = False) -> Stroke | None:
    """One graphic of PS3.3 C.10.5.1.2 or C.18.6.1.2; None if its type or points are unsound.

    A circle in patient coordinates has no plane, so it becomes an ellipse with only one axis.
    """
    if not len(points):
        return None
    if graphic_type in ("POINT", "MULTIPOINT") or np.ptp(points, axis=0).max() < 1e-3:
        return Stroke(Shape.POINT, points[:1])
    if graphic_type == "CIRCLE":
        centre, radius = points[0], points[1] - points[0]
        if points.shape[1] == 3:
            return Stroke(Shape.ELLIPSE, np.array([centre - radius, centre + radius]))
        across = radius[::-1] * (1, -1)
        return Stroke(Shape.ELLIPSE, centre + np.array([-radius, radius, -across, across]))
    if graphic_type == "ELLIPSE" and len(points) == 4:
        return Stroke(Shape.ELLIPSE, points)
    if graphic_type == "ELLIPSOID" and len(points) == 6:
        axes = sorted(points.reshape(3, 2, 3), key=lambda ends: math.dist(*ends))
        return Stroke(Shape.ELLIPSE, np.concatenate(axes[:0:-1]))
    if graphic_type in ("POLYLINE", "INTERPOLATED", "POLYGON"):
        return _polyline(points, closed=closed or graphic_type == "POLYGON")
    return None


def _polyline(points: Floats, *, closed: bool) -> Stroke:
    ends = farthest_pair(points)
    size, gap = math.dist(*ends), math.dist(points[0], points[-1])
    line, some = Stroke(Shape.LINE, ends), points[:: max(1, len(points) // 32)]
    if max(map(line.distance_to, some)) < 0.02 * size:
        return line
    if gap < 1e-3 * size:
        points, closed = points[:-1], True
    if closed and len(points) == 4 and _crossing(points[1:3], points[[3, 0]]):
        return Stroke(Shape.POLYGON, points[[0, 1, 3, 2]])  # A rectangle's handles, row by row.
    if closed or (len(points) > 6 and gap < 0.25 * size and not _shaft(points).size):
        return Stroke(Shape.POLYGON, points)
    if (shaft := _shaft(points)).size:
        return Stroke(Shape.LINE, shaft)
    # An angle, an arrowhead or a scribble. `assemble` drops it.
    return Stroke(Shape.CROSS, points)


def _shaft(points: Floats) -> Floats:
    """The long segment of a caliper that was drawn in one stroke with its ticks."""
    longest = int(np.argmax(np.linalg.norm(np.diff(points, axis=0), axis=1)))
    shaft = points[longest : longest + 2]
    reach = np.linalg.norm(points[:, None] - shaft, axis=2).min(axis=1).max()
    return shaft if reach < _ORNAMENT_SHARE * math.dist(*shaft) else points[:0]


def assemble(strokes: list[Stroke], text_boxes: list[Floats]) -> list[Stroke]:
    """The marks that the strokes on one image add up to. `text_boxes` holds their corners."""
    if len(strokes) > MAX_STROKES:
        raise InputError(f"One image has more than {MAX_STROKES} graphics")
    rest = sorted(strokes, key=lambda stroke: -stroke.size)
    found: list[Stroke] = []
    while rest:
        stroke = rest.pop(0)
        if stroke.shape is Shape.CROSS:
            continue
        if twins := [at for at, other in enumerate(found) if _same(stroke, other)]:
            found[twins[0]] = found[twins[0]].also_labelled(stroke.label)
            continue
        if stroke.shape is Shape.LINE:
            stroke, rest = _absorb_ornaments(stroke, rest)
        found.append(stroke)
    leaders = [stroke for stroke in found if _is_leader(stroke, found, text_boxes)]
    found = [
        stroke.also_labelled(*(line.label for line in leaders if _ends_on(line, stroke)))
        for stroke in found
        if stroke not in leaders
    ]
    marks: list[Stroke] = []
    while found:
        stroke = found.pop(0)
        if other := next((other for other in found if _is_cross(stroke, other)), None):
            found.remove(other)
            points = np.concatenate([stroke.points, other.points])
            stroke = replace(stroke, shape=Shape.CROSS, points=points).also_labelled(other.label)
        if stroke.size < _DOT_PIXELS:
            stroke = replace(stroke, shape=Shape.POINT, points=stroke.points.mean(axis=0)[None])
        marks.append(stroke)
    return marks


def _absorb_ornaments(line: Stroke, others: list[Stroke]) -> tuple[Stroke, list[Stroke]]:
    """Take the small things at a line's ends away. A head at only one end makes it an arrow."""
    reach, rest = _ORNAMENT_SHARE * line.size, []
    at_end: list[list[Floats]] = [[], []]
    for other in others:
        distances = np.linalg.norm(other.points[:, None] - line.points, axis=2)
        end = int(distances.max(axis=0).argmin())
        tip = line.points[end]
        touches = min(other.distance_to(tip), math.dist(other.points.mean(axis=0), tip))
        if distances[:, end].max() < reach and touches < _DOT_PIXELS:
            at_end[end].append(other.points)
            line = line.also_labelled(other.label)
        else:
            rest.append(other)
    for end in (0, 1):
        if at_end[end] and not at_end[1 - end]:
            tip, tail = line.points[end], line.points[1 - end]
            back = (np.concatenate(at_end[end]) - tip) @ (tail - tip) / line.size
            if back.min() > -0.5 and back.max() > 0.5:
                return replace(line, shape=Shape.POINT, points=tip[None]), rest
    return line, rest


def _is_leader(line: Stroke, strokes: list[Stroke], text_boxes: list[Floats]) -> bool:
    """Whether it runs from the edge of a text box to another mark."""
    if line.shape is not Shape.LINE:
        return False

    def at_text(point: Floats) -> bool:
        boxes = (np.sort(box, axis=0) for box in text_boxes)
        return any(math.dist(point, np.clip(point, *box)) < _DOT_PIXELS for box in boxes)

    def on_mark(point: Floats) -> bool:
        return any(s is not line and s.distance_to(point) < _DOT_PIXELS for s in strokes)

    return any(
        at_text(start) and not on_mark(start) and on_mark(end)
        for start, end in (line.points, line.points[::-1])
    )


def _ends_on(line: Stroke, other: Stroke) -> bool:
    return min(map(other.distance_to, line.points)) < _DOT_PIXELS


def _is_cross(first: Stroke, second: Stroke) -> bool:
    if not (first.shape is second.shape is Shape.LINE):
        return False
    cosine = np.subtract(*first.points) @ np.subtract(*second.points) / first.size / second.size
    return bool(abs(cosine) < 0.7) and _crossing(first.points, second.points)


def _crossing(first: Floats, second: Floats) -> bool:
    directions = np.stack([first[1] - first[0], second[0] - second[1]], axis=1)
    shares = np.linalg.lstsq(directions, second[0] - first[0])[0]
    missed = np.linalg.norm(directions @ shares - (second[0] - first[0]))
    return bool(((shares > 0.02) & (shares < 0.98)).all() and missed < _DOT_PIXELS)


def _same(first: Stroke, second: Stroke) -> bool:
    """Viewers repeat a graphic for each of its measurements, or to draw its shadow."""
    return first.points.shape == second.points.shape and bool(
        np.abs(first.points - second.points).max() < _DOT_PIXELS
    )
