"""A Parametric Map of 32-bit floats on the source grid (PS3.3 A.75)."""

from __future__ import annotations

import math
import re

import numpy as np
from highdicom import VOILUTTransformation, pm
from pydicom import Dataset
from pydicom.sr.codedict import codes as standard

from node.results.author import Author
from pipelines.dicom.charsets import valid_text
from pipelines.dicom.writing import dataset_of
from pipelines.findings import ParametricMap
from pipelines.regions.writers.content import coded
from pipelines.regions.writers.frames import source_images, tie_to_stack


def parametric_map(found: ParametricMap, author: Author, series_offset: int) -> Dataset:
    """Build the map, with NaN where it has no value."""
    stack, values = found.stack, np.asarray(found.values, dtype="<f4")
    if values.shape != stack.grid.shape:
        raise ValueError("A map's values are not on the grid of its stack")
    known, (low, high) = np.isfinite(values), found.window
    mapping = pm.RealWorldValueMapping(
        re.sub(r"\W+", "_", found.label)[:16],
        valid_text(found.label),
        coded(found.unit),
        (float(values[known].min(initial=low)), float(values[known].max(initial=high))),
        quantity_definition=coded(found.quantity),
    )
    # The default function needs a width of at least 1.
    window = VOILUTTransformation((low + high) / 2, high - low, voi_lut_function="LINEAR_EXACT")
    values = np.where(known, values, np.float32("nan"))
    new = author.new(series_offset, found.label)
    dataset = pm.ParametricMap(
        source_images(stack, range(len(values))),
        values,
        contains_recognizable_visual_features=False,
        real_world_value_mappings=[mapping],
        voi_lut_transformations=[window],
        content_label="AI_RESEARCH",
        content_description=valid_text(found.label),
        **new.arguments(),
    )
    # highdicom stores frames against the slice normal, and dcmqi then reads the map upside down.
    order = np.argsort(tie_to_stack(dataset, stack)).tolist()
    frames = [dataset.PerFrameFunctionalGroupsSequence[frame] for frame in order]
    for number, groups in enumerate(frames, 1):
        groups.FrameContentSequence[0].DimensionIndexValues = number
    # The standard makes it optional, but dcmqi crashes without it.
    dataset.SharedFunctionalGroupsSequence[0].FrameAnatomySequence = [
        dataset_of(
            AnatomicRegionSequence=coded(standard.SCT.AnatomicalStructure),
            FrameLaterality=stack.laterality or "U",
        )
    ]
    padding = None if known.all() else math.nan
    new.complete(
        dataset,
        PerFrameFunctionalGroupsSequence=frames,
        FloatPixelData=values.tobytes(),
        Modality=stack.modality,
        FloatPixelPaddingValue=padding,
        FloatPixelPaddingRangeLimit=padding,
    )
    return dataset
