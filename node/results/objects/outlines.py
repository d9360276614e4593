"""The outlines on one stack, as a segmentation and as a presentation state."""

from __future__ import annotations

import numpy as np
from highdicom.color import CIELabColor
from highdicom.pr import GraphicLayer
from highdicom.seg import SegmentDescription
from pydicom import Dataset
from pydicom.sr.codedict import codes as standard

from node.results.author import Author
from node.results.outlines import OutlinedStack, contours, without_straight_runs
from node.results.wording import PREFIX
from pipelines.codes import ABNORMAL_STRUCTURE
from pipelines.dicom.charsets import valid_text
from pipelines.findings import Origin, Region
from pipelines.regions import concepts
from pipelines.regions.emptied import OWN_UID
from pipelines.regions.writers.content import coded
from pipelines.regions.writers.presentation_state import annotation, presentation_state
from pipelines.regions.writers.segmentation import segmentation

_MAX_POINTS = 8000  # Graphic Data holds at most 64 kB


def as_segmentation(outlined: OutlinedStack, author: Author, series_offset: int) -> Dataset:
    """Build a segmentation, with segments numbered from 1 in the order of `outlined.outlines`."""
    stack, outlines = outlined.stack, outlined.outlines
    return segmentation(
        author.new(series_offset, f"outline on {stack.description or 'the images'}"),
        stack,
        [each.mask for each in outlines],
        [_segment(each.region, number, author) for number, each in enumerate(outlines, 1)],
        ContentLabel="AI_RESEARCH",
        ContentDescription=author.title,
    )


def _segment(region: Region, number: int, author: Author) -> SegmentDescription:
    site = coded(region.site or standard.SCT.AnatomicalStructure)
    if region.side:
        site.AnatomicRegionModifierSequence = [coded(concepts.SIDES[region.side])]
    label = region.name(number)
    segment = SegmentDescription(
        number,
        valid_text(label),
        coded(region.category or ABNORMAL_STRUCTURE),
        coded(region.finding),
        "MANUAL",  # for any other highdicom wants the algorithm's family, which findings lack
        tracking_uid=region.tracking_uid,
        tracking_id=label,
        anatomic_regions=[site] if region.site or region.side else None,
        display_color=CIELabColor.from_rgb(*region.colour),
    )
    if region.origin is not Origin.MANUAL:
        segment.SegmentAlgorithmType = region.origin.value
        segment.SegmentAlgorithmName = valid_text(author.algorithm.name)
    marked_as = region.own_uid and f"{OWN_UID}{region.own_uid}"
    if description := ". ".join(filter(None, (region.description, marked_as))):
        segment.SegmentDescription = valid_text(description, "ST")
    return segment


def as_presentation_state(outlined: OutlinedStack, author: Author, series_offset: int) -> Dataset:
    """Build a presentation state, with a layer for each outline that is not empty."""
    stack, layers, annotations = outlined.stack, [], []
    for number, outline in enumerate(outlined.outlines, 1):
        if outline.mask.is_empty:
            continue
        label, colour = outline.region.name(number), CIELabColor.from_rgb(*outline.region.colour)
        layer = GraphicLayer(f"REGION_{number}", number, valid_text(label), colour)
        layers.append(layer)
        # Drawn on the original image, the outline must not pass for a radiologist's own.
        words = f"{PREFIX} {label}"
        for index in outline.slices:
            paths = list(map(without_straight_runs, contours(outline.mask, index)))
            lines = [
                ("POLYLINE", path[start : start + _MAX_POINTS + 1])
                for path in paths
                for start in range(0, len(path) - 1, _MAX_POINTS)
            ]
            points = np.concatenate(paths)
            lowest = points[points[:, 1].argmax()]
            annotations.append(annotation(stack, stack.frames[index], layer, lines, words, lowest))
    largest = max(outlined.outlines, key=lambda outline: outline.mask.volume_ml)
    return presentation_state(
        author.new(series_offset, f"drawn on {stack.description or 'the images'}"),
        stack,
        stack.frames,
        stack.frames[largest.largest_slice],
        layers,
        annotations,
        ContentLabel="AI_RESEARCH",
        ContentDescription=author.title,
    )
