"""A stack's slices as sources for highdicom, and the references back to where they are stored.

highdicom refuses a stack whose orientation is rounded differently from file to file or given for
each frame, or that is part of an enhanced image. So each slice gets a classic stand-in.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from pydicom import Dataset
from pydicom.uid import MRImageStorage

from pipelines.dicom.source import read_only
from pipelines.dicom.writing import BLANK_IDENTITY, Reference, by_series, dataset_of, stand_in
from pipelines.identity import derived_uid
from pipelines.imaging.study import Frame, Stack


def reference_to(frame: Frame) -> Reference:
    """Refer to a classic image, or to one frame of an enhanced one."""
    image = frame.instance
    return Reference(image.series_uid, image.sop_class_uid, image.sop_uid, frame.number)


def source_images(
    stack: Stack, indices: Iterable[int], shape: tuple[int, int] | None = None
) -> list[Dataset]:
    """Make stand-ins for some slices. The last part of each one's UID is its index."""
    grid = stack.grid
    rows, columns = shape or grid.shape[1:]
    slice_mm, row_mm, column_mm = grid.spacing_mm
    images = [
        stand_in(
            Reference("1.2", MRImageStorage, f"1.2.{index}"),
            FrameOfReferenceUID=stack.frame_of_reference_uid
            or derived_uid("frame", stack.series_uid),
            ImagePositionPatient=grid.origins_mm[index].tolist(),
            ImageOrientationPatient=(*grid.column_step_mm / column_mm, *grid.row_step_mm / row_mm),
            Rows=int(rows),
            Columns=int(columns),
            SamplesPerPixel=1,
        )
        for index in indices
    ]
    header = read_only(stack.frames[0].instance.path, "LossyImageCompression")
    first = dataset_of(
        **BLANK_IDENTITY | {"StudyInstanceUID": None},
        Modality=stack.modality,
        PixelSpacing=(row_mm, column_mm),
        SliceThickness=slice_mm,
        LossyImageCompression="01" if header.get("LossyImageCompression") == "01" else "00",
    )
    images[0].update(first)
    return images


def tie_to_stack(dataset: Dataset, stack: Stack) -> list[int]:
    """Point a segmentation or map to the stack's own images, and list the slice of each frame."""
    sources = [
        groups.DerivationImageSequence[0].SourceImageSequence[0]
        for groups in dataset.PerFrameFunctionalGroupsSequence
    ]
    # Segments share a slice's item, so all are read before any is changed.
    indices = [int(source.ReferencedSOPInstanceUID.rpartition(".")[2]) for source in sources]
    for source, index in zip(sources, indices, strict=True):
        source.update(reference_to(stack.frames[index]).item())
    images = map(reference_to, stack.frames)
    dataset.ReferencedSeriesSequence = by_series(images, "ReferencedInstanceSequence")
    dataset.pop("SourceImageSequence", None)
    # highdicom infers these from the slices that it was given, which may have gaps.
    dataset.pop("DimensionOrganizationType", None)
    measures: Any = dataset.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0]
    measures.pop("SpacingBetweenSlices", None)
    if np.ptp(stack.grid.thicknesses_mm) < 0.01 * stack.grid.spacing_mm[0]:
        measures.SpacingBetweenSlices = measures.SliceThickness
    # It draws this at random, and the same arguments must give the same bytes.
    for entry in (*dataset.DimensionOrganizationSequence, *dataset.DimensionIndexSequence):
        entry.DimensionOrganizationUID = derived_uid("dimensions", dataset.SOPClassUID)
    return indices
