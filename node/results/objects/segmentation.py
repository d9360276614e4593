"""A binary Segmentation on the source grid (PS3.3 A.51), the form that most viewers draw."""

from __future__ import annotations

import numpy as np
from pydicom import Dataset
from pydicom.uid import SegmentationStorage

from node.results.author import Author
from node.results.objects.colours import cielab
from node.results.objects.frames import POSITION_DIMENSION, frame_groups, on_stack, shared_geometry
from node.results.outlines import OutlinedStack, plane_of
from pipelines.codes import ABNORMAL_STRUCTURE
from pipelines.encoding import concepts
from pipelines.encoding.elements import Item, code_item
from pipelines.findings import Origin, Region
from pipelines.imaging.grid import Grid, Mask

_SEGMENT_DIMENSION = ("ReferencedSegmentNumber", "SegmentIdentificationSequence")


def segmentation(outlined: OutlinedStack, author: Author, series_offset: int) -> Dataset:
    """Segments are numbered from 1 in the order of `outlined.outlines`."""
    stack, outlines = outlined.stack, outlined.outlines
    # An empty segment keeps one blank frame, since readers expect a frame for every segment.
    blank = min((outline.slices[0] for outline in outlines if outline.slices), default=0)
    frames = [
        (number, index)
        for number, outline in enumerate(outlines, 1)
        for index in outline.slices or [blank]
    ]
    ranks = {index: rank for rank, index in enumerate(sorted({index for _, index in frames}), 1)}
    item = on_stack(stack, author, [_SEGMENT_DIMENSION, POSITION_DIMENSION]) | {
        "ImageType": ["DERIVED", "PRIMARY"],
        "SegmentationType": "BINARY",
        "SegmentsOverlap": "YES" if _overlap([each.mask for each in outlines]) else "NO",
        "BitsAllocated": 1,
        "BitsStored": 1,
        "HighBit": 0,
        "PixelRepresentation": 0,
        "NumberOfFrames": len(frames),
        "SegmentSequence": [
            _segment(each.region, number, author) for number, each in enumerate(outlines, 1)
        ],
        "SharedFunctionalGroupsSequence": shared_geometry(stack.grid),
        "PerFrameFunctionalGroupsSequence": [
            frame_groups(stack, index, concepts.SEGMENTATION, [number, ranks[index]])
            | {"SegmentIdentificationSequence": {"ReferencedSegmentNumber": number}}
            for number, index in frames
        ],
    }
    dataset = author.dataset(
        item,
        sop_class_uid=SegmentationStorage,
        modality="SEG",
        series_offset=series_offset,
        description=f"outline on {stack.description or 'the images'}",
    )
    planes = [(outlines[number - 1].mask, index) for number, index in frames]
    dataset.add_new("PixelData", "OB", _packed_bits(planes, stack.grid))
    return dataset


def _segment(region: Region, number: int, author: Author) -> Item:
    site = None
    if region.site or region.side:
        site = code_item(region.site or concepts.ANY_SITE)
        site["AnatomicRegionModifierSequence"] = region.side and concepts.SIDES[region.side]
    return {
        "SegmentNumber": number,
        "SegmentLabel": region.label.strip() or f"Region {number}",
        "SegmentDescription": region.description or None,
        "SegmentAlgorithmType": region.origin.value,
        "SegmentAlgorithmName": None if region.origin is Origin.MANUAL else author.algorithm.name,
        "SegmentedPropertyCategoryCodeSequence": region.category or ABNORMAL_STRUCTURE,
        "SegmentedPropertyTypeCodeSequence": region.finding,
        "AnatomicRegionSequence": site,
        "RecommendedDisplayCIELabValue": cielab(region.colour),
        "TrackingID": region.label.strip() or f"Region {number}",
        "TrackingUID": region.tracking_uid,
    }


def _overlap(masks: list[Mask]) -> bool:
    if len(masks) < 2:
        return False
    taken = np.zeros(masks[0].grid.shape, dtype=bool)  # untouched pages cost no memory
    for mask in masks:
        if (taken[mask.box] & mask.voxels).any():
            return True
        taken[mask.box] |= mask.voxels
    return False


def _packed_bits(planes: list[tuple[Mask, int]], grid: Grid) -> bytes:
    """Frames follow each other bit by bit, unpadded (PS3.5 8.1.1). Only masked rows are packed."""
    frame_bits = grid.rows * grid.columns
    packed = np.zeros(-(-len(planes) * frame_bits // 16) * 2, dtype=np.uint8)
    for frame, (mask, index) in enumerate(planes):
        if (plane := plane_of(mask, index)) is None:
            continue
        start, lead = divmod(frame * frame_bits + mask.corner[1] * grid.columns, 8)
        bits = np.zeros(lead + len(plane) * grid.columns, dtype=bool)
        bits[lead:].reshape(len(plane), grid.columns)[:, mask.box[2]] = plane
        band = np.packbits(bits, bitorder="little")
        packed[start : start + len(band)] |= band
    return packed.tobytes()
