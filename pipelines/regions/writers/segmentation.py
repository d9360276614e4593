"""A binary Segmentation on the source grid (PS3.3 A.51), the form that most viewers draw."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from io import BytesIO
from itertools import combinations, islice
from typing import Any

import numpy as np
from highdicom import seg
from pydicom import Dataset

from pipelines.arrays import Flags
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
    shown = {
        (index, at)
        for at, mask in enumerate(masks)
        for index in (np.flatnonzero(mask.voxels.any(axis=(1, 2))) + mask.corner[0]).tolist()
    }
    indices = sorted({index for index, _ in shown}) or [0]
    # Readers expect a frame for every segment, even an empty one.
    shown |= {(indices[0], at) for at, mask in enumerate(masks) if mask.is_empty}
    # highdicom wants every segment on every slice in memory, so it lays out frames of one pixel.
    dots = np.zeros((len(indices), 1, 1, len(masks)), bool)
    for index, at in shown:
        dots[bisect_left(indices, index), 0, 0, at] = True
    sources = source_images(stack, indices, shape=(1, 1))
    dataset = seg.Segmentation(sources, dots, "BINARY", segments, **new.arguments())
    frames = zip(tie_to_stack(dataset, stack), _segment_numbers(dataset), strict=True)
    dataset.Rows, dataset.Columns = int(stack.grid.rows), int(stack.grid.columns)
    dataset.PixelData = _packed(_plane(masks[number - 1], index) for index, number in frames)
    overlaps = any(first.meets(second) for first, second in combinations(masks, 2))
    new.complete(dataset, SegmentsOverlap="YES" if overlaps else "NO", **attributes)
    return dataset


def _segment_numbers(dataset: Dataset) -> Iterator[int]:
    shared = dataset.SharedFunctionalGroupsSequence[0].get("SegmentIdentificationSequence")
    for groups in dataset.PerFrameFunctionalGroupsSequence:
        yield (shared or groups.SegmentIdentificationSequence)[0].ReferencedSegmentNumber


def _plane(mask: Mask, index: int) -> Flags:
    plane = np.zeros(mask.grid.shape[1:], bool)
    if 0 <= index - mask.corner[0] < len(mask.voxels):
        plane[mask.box[1:]] = mask.voxels[index - mask.corner[0]]
    return plane


def _packed(planes: Iterator[Flags]) -> bytes:
    """Frames follow each other bit by bit (PS3.5 8.1.1), so any eight of them fill whole bytes."""
    packed = BytesIO()
    while eight := list(islice(planes, 8)):
        packed.write(np.packbits(eight, bitorder="little").tobytes())
    packed.write(b"\0" * (packed.tell() % 2))
    return packed.getvalue()
