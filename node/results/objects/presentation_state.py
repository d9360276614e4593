"""The outlines as a Grayscale Softcopy Presentation State (PS3.3 A.33.1).

Most PACS draw one on the original images, including many that cannot draw a segmentation.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from pydicom import Dataset
from pydicom.uid import GrayscaleSoftcopyPresentationStateStorage

from node.results.author import Author, frame_item
from node.results.objects.colours import cielab
from node.results.outlines import MaskedRegion, OutlinedStack, contours, without_straight_runs
from node.results.wording import PREFIX
from pipelines.encoding.elements import Item
from pipelines.encoding.greyscale import greyscale_of
from pipelines.imaging.grid import Floats
from pipelines.imaging.study import Frame, Stack

_MAX_POINTS = 8000  # Graphic Data holds at most 64 kB


def presentation_state(outlined: OutlinedStack, author: Author, series_offset: int) -> Dataset:
    stack = outlined.stack
    drawn = {
        f"REGION_{number}": outline
        for number, outline in enumerate(outlined.outlines, 1)
        if not outline.mask.is_empty
    }
    _, row_mm, column_mm = stack.grid.spacing_mm
    largest = max(drawn.values(), key=lambda outline: outline.mask.volume_ml)
    item = greyscale_of(stack.frames[largest.largest_slice]) | {
        "ContentLabel": "AI_RESEARCH",
        "ContentDescription": author.title,
        "ContentCreatorName": "",
        "Laterality": stack.laterality if stack.laterality in ("L", "R") else "",
        "ReferencedSeriesSequence": {
            "SeriesInstanceUID": stack.series_uid,
            "ReferencedImageSequence": _images(stack),
        },
        "DisplayedAreaSelectionSequence": {
            "DisplayedAreaTopLeftHandCorner": (1, 1),
            "DisplayedAreaBottomRightHandCorner": (stack.grid.columns, stack.grid.rows),
            "PresentationSizeMode": "SCALE TO FIT",
            "PresentationPixelSpacing": (row_mm, column_mm),
        },
        "GraphicLayerSequence": [
            {
                "GraphicLayer": layer,
                "GraphicLayerOrder": order,
                "GraphicLayerDescription": outline.region.label.strip() or None,
                "GraphicLayerRecommendedDisplayCIELabValue": cielab(outline.region.colour),
            }
            for order, (layer, outline) in enumerate(drawn.items(), 1)
        ],
        "GraphicAnnotationSequence": [
            _annotation(layer, outline, stack, index)
            for layer, outline in drawn.items()
            for index in outline.slices
        ],
    }
    return author.dataset(
        item,
        sop_class_uid=GrayscaleSoftcopyPresentationStateStorage,
        modality="PR",
        series_offset=series_offset,
        description=f"drawn on {stack.description or 'the images'}",
    )


def _images(stack: Stack) -> list[Item]:
    items: dict[str, Item] = {}
    for frame in stack.frames:
        item = items.setdefault(frame.instance.sop_uid, frame_item(Frame(frame.instance)))
        if frame.number is not None:
            item["ReferencedFrameNumber"] = [*(item["ReferencedFrameNumber"] or ()), frame.number]
    return list(items.values())


def _annotation(layer: str, outline: MaskedRegion, stack: Stack, index: int) -> Item:
    paths = contours(outline.mask, index)
    points = np.concatenate(paths)
    return {
        "GraphicLayer": layer,
        "ReferencedImageSequence": frame_item(stack.frames[index]),
        "GraphicObjectSequence": [line for path in paths for line in _polylines(path)],
        "TextObjectSequence": {
            # Drawn on the original image, the outline must not pass for a radiologist's own.
            "UnformattedTextValue": f"{PREFIX} {outline.region.label}".strip(),
            "AnchorPointAnnotationUnits": "PIXEL",
            "AnchorPoint": points[points[:, 1].argmax()].tolist(),
            "AnchorPointVisibility": "N",
        },
    }


def _polylines(path: Floats) -> Iterator[Item]:
    corners = without_straight_runs(path)
    for start in range(0, len(corners) - 1, _MAX_POINTS):
        points = corners[start : start + _MAX_POINTS + 1]
        yield {
            "GraphicAnnotationUnits": "PIXEL",
            "GraphicDimensions": 2,
            "NumberOfGraphicPoints": len(points),
            "GraphicData": points.astype("<f4").tobytes(),
            "GraphicType": "POLYLINE",
            "GraphicFilled": "N" if len(points) == len(corners) else None,
        }
