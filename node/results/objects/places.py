"""Where on the images the report points for each region.

OHIF cannot draw a report in which a measurement group has no coordinates, so every region that has
an image gets a path on it: its outline on its largest slice, or else the edge of the image.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from pydicom import Dataset
from pydicom.sr.codedict import codes as standard

from node.results.outlines import OutlinedStack, contours, without_straight_runs
from pipelines.arrays import Floats
from pipelines.dicom.writing import Reference
from pipelines.findings import Region
from pipelines.imaging.study import Frame, Study
from pipelines.regions.writers.content import Concept

_MAX_POINTS = 1000


@dataclass(frozen=True)
class ImageLocation:
    """The path that stands for a region on one frame, and its segment if it has one."""

    frame: Frame
    concept: Concept
    path: Floats
    segment: Reference | None = None


def places_of(
    regions: tuple[Region, ...],
    study: Study,
    outlined: list[OutlinedStack],
    segmentations: list[Dataset],
) -> dict[int, ImageLocation]:
    """Locate the regions, by `id(region)`, since a tracking UID may recur on several stacks."""
    places = {}
    for position, each in enumerate(outlined):
        written = Reference.to(segmentations[position]) if segmentations else None
        for number, outline in enumerate(each.outlines, 1):
            index, grid = outline.largest_slice, each.stack.grid
            if paths := contours(outline.mask, index):
                concept, path = standard.DCM.Outline, _shortened(max(paths, key=_box_area))
            else:
                concept, path = standard.DCM.SourceOfMeasurement, _edge(grid.rows, grid.columns)
            frame = each.stack.frames[index]
            segment = written and written._replace(segment_number=number)
            places[id(outline.region)] = ImageLocation(frame, concept, path, segment)
    own = set(study.instances)
    for region in regions:
        if id(region) in places:
            continue
        if (image := region.image) and image.pixels and image in own:
            edge = _edge(image.pixels.format.rows, image.pixels.format.columns)
            places[id(region)] = ImageLocation(Frame(image), standard.DCM.SourceOfMeasurement, edge)
        elif (stack := region.stack) and stack.frames[0].instance in own:
            edge = _edge(stack.grid.rows, stack.grid.columns)
            places[id(region)] = ImageLocation(
                stack.frames[len(stack.frames) // 2], standard.DCM.SourceOfMeasurement, edge
            )
    return places


def _box_area(path: Floats) -> float:
    return float(np.ptp(path, axis=0).prod())


def _shortened(path: Floats) -> Floats:
    corners = without_straight_runs(path)
    return np.concatenate([corners[: -1 : len(corners) // _MAX_POINTS + 1], corners[:1]])


def _edge(rows: int, columns: int) -> Floats:
    """Left side first: OHIF prints the measurements to the right of the first side."""
    return np.array([[0, 0], [0, rows], [columns, rows], [columns, 0], [0, 0]], dtype=float)
