"""A Parametric Map of 32-bit floats on the source grid (PS3.3 A.75)."""

from __future__ import annotations

import math
import re

import numpy as np
from pydicom import Dataset
from pydicom.uid import ParametricMapStorage

from node.results.author import Author
from node.results.objects.frames import POSITION_DIMENSION, frame_groups, on_stack, shared_geometry
from pipelines.encoding import concepts
from pipelines.encoding.elements import Item
from pipelines.findings import ParametricMap

_IMAGE_TYPE = ["DERIVED", "PRIMARY", "VOLUME", "QUANTITY"]


def parametric_map(found: ParametricMap, author: Author, series_offset: int) -> Dataset:
    stack, values = found.stack, np.asarray(found.values, dtype="<f4")
    if values.shape != stack.grid.shape:
        raise ValueError("A map's values are not on the grid of its stack")
    known = np.isfinite(values)
    padding = None if known.all() else math.nan
    item = on_stack(stack, author, [POSITION_DIMENSION]) | {
        "ImageType": _IMAGE_TYPE,
        "ContentDescription": found.label,
        "ContentQualification": "RESEARCH",
        "BurnedInAnnotation": "NO",
        "RecognizableVisualFeatures": "NO",
        "PresentationLUTShape": "IDENTITY",
        "AcquisitionContextSequence": [],
        "BitsAllocated": 32,
        "FloatPixelPaddingValue": padding,
        "FloatPixelPaddingRangeLimit": padding,
        "NumberOfFrames": len(values),
        "SharedFunctionalGroupsSequence": shared_geometry(stack.grid)
        | _meaning(found, values[known]),
        "PerFrameFunctionalGroupsSequence": [
            frame_groups(stack, index, concepts.IMAGE_PROCESSING, [index + 1])
            for index in range(len(values))
        ],
    }
    dataset = author.dataset(
        item,
        sop_class_uid=ParametricMapStorage,
        modality=stack.modality,
        series_offset=series_offset,
        description=found.label,
    )
    dataset.FloatPixelData = np.where(known, values, np.float32("nan")).tobytes()
    return dataset


def _meaning(found: ParametricMap, known: np.ndarray) -> Item:
    low, high = found.window
    return {
        # The standard makes it optional, but dcmqi crashes without it.
        "FrameAnatomySequence": {
            "AnatomicRegionSequence": concepts.ANY_SITE,
            "FrameLaterality": found.stack.laterality or "U",
        },
        "ParametricMapFrameTypeSequence": {"FrameType": _IMAGE_TYPE},
        "PixelValueTransformationSequence": {
            "RescaleIntercept": 0,
            "RescaleSlope": 1,
            "RescaleType": "US",
        },
        "FrameVOILUTSequence": {
            "WindowCenter": (low + high) / 2,
            "WindowWidth": high - low,
            "VOILUTFunction": "LINEAR_EXACT",  # the default needs a width of at least 1
        },
        "RealWorldValueMappingSequence": {
            "LUTLabel": re.sub(r"\W+", "_", found.label)[:16],
            "LUTExplanation": found.label,
            "MeasurementUnitsCodeSequence": found.unit,
            "DoubleFloatRealWorldValueFirstValueMapped": float(known.min(initial=low)),
            "DoubleFloatRealWorldValueLastValueMapped": float(known.max(initial=high)),
            "RealWorldValueIntercept": 0.0,
            "RealWorldValueSlope": 1.0,
            "QuantityDefinitionSequence": {
                "ValueType": "CODE",
                "ConceptNameCodeSequence": concepts.QUANTITY,
                "ConceptCodeSequence": found.quantity,
            },
        },
    }
