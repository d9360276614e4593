"""A binary Segmentation on the source grid (PS3.3 A.51), the form that most viewers draw."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from highdicom import seg
from pydicom import Dataset

from pipelines.dicom.writing import NewObject
from pipelines.imaging.grid import Mask
from pipelines.imaging.study import Stack
from pipelines.regions.writers.frames import source_images, tie_to_stack


def segmentation(
    new: NewObject,
    stack: Stack,
    masks: Sequence[Mask],
    segments: Sequence[seg.SegmentDescription],
    **attributes: Any,
) -> Dataset:
    """Build a segmentation with a segment for each of `masks`, which lie on `stack.grid`."""
    planes = [
        (number, index, mask.box[1:], plane)
        for number, mask in enumerate(masks, 1)
        for index, plane in enumerate(mask.voxels, mask.corner[0])
        if plane.any()
    ]
    # highdicom wants whole slices, so it gets only those that hold something.
    indices = sorted({index for _, index, _, _ in planes}) or [0]
    pixels: Any = np.zeros((len(indices), *stack.grid.shape[1:]), np.min_scalar_type(len(masks)))
    overlaps = False
    for number, index, box, plane in planes:
        labels = pixels[indices.index(index)][box]
        overlaps = overlaps or bool(labels[plane].any())
        labels[plane] = number
    empty = [number for number, mask in enumerate(masks, 1) if mask.is_empty]
    if overlaps or empty:
        pixels = np.moveaxis(np.zeros((len(masks), *pixels.shape), bool), 0, -1)
        for number, index, box, plane in planes:
            pixels[indices.index(index), *box, number - 1] = plane
        # Readers expect a frame for every segment, and highdicom drops blank ones.
        pixels[0, 0, 0, np.array(empty, int) - 1] = True
    sources = source_images(stack, indices)
    dataset = seg.Segmentation(sources, pixels, "BINARY", segments, **new.arguments())
    if empty:
        _blank(dataset, empty)
    tie_to_stack(dataset, stack)
    new.complete(dataset, SegmentsOverlap="YES" if overlaps else "NO", **attributes)
    return dataset


def _blank(dataset: Dataset, segment_numbers: list[int]) -> None:
    """Clear the first pixel of the segments' frames, which follow each other bit by bit."""
    bits = bytearray(dataset.PixelData)
    shared = dataset.SharedFunctionalGroupsSequence[0].get("SegmentIdentificationSequence")
    for frame, groups in enumerate(dataset.PerFrameFunctionalGroupsSequence):
        (segment,) = shared or groups.SegmentIdentificationSequence
        if segment.ReferencedSegmentNumber in segment_numbers:
            byte, bit = divmod(frame * dataset.Rows * dataset.Columns, 8)
            bits[byte] &= ~(1 << bit)
    dataset.PixelData = bytes(bits)
