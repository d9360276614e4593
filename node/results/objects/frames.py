"""What segmentations and parametric maps share: frames that lie on a source stack."""

from __future__ import annotations

import numpy as np

from node.results.author import Author, Reference, by_series, frame_item
from pipelines.codes import Code
from pipelines.encoding import concepts
from pipelines.encoding.elements import Item
from pipelines.encoding.source import read_only
from pipelines.identity import derived_uid
from pipelines.imaging.grid import Grid
from pipelines.imaging.study import Stack

POSITION_DIMENSION = ("ImagePositionPatient", "PlanePositionSequence")


def on_stack(stack: Stack, author: Author, dimensions: list[tuple[str, str]]) -> Item:
    """The object's own attributes. A dimension is an attribute and its functional group."""
    organization = derived_uid("dimensions", *dimensions)
    header = read_only(stack.frames[0].instance.path, "LossyImageCompression")
    frame_of_reference = stack.frame_of_reference_uid or derived_uid("frame", stack.series_uid)
    return {
        "FrameOfReferenceUID": frame_of_reference,
        "PositionReferenceIndicator": "",
        "Rows": stack.grid.rows,
        "Columns": stack.grid.columns,
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "LossyImageCompression": "01" if header.get("LossyImageCompression") == "01" else "00",
        "ContentLabel": "AI_RESEARCH",
        "ContentDescription": author.title,
        "ContentCreatorName": "",
        "DimensionOrganizationSequence": {"DimensionOrganizationUID": organization},
        "DimensionIndexSequence": [
            {
                "DimensionOrganizationUID": organization,
                "DimensionIndexPointer": attribute,
                "FunctionalGroupPointer": group,
                "DimensionDescriptionLabel": attribute,
            }
            for attribute, group in dimensions
        ],
        "ReferencedSeriesSequence": by_series(
            map(Reference.to, stack.instances), "ReferencedInstanceSequence"
        ),
    }


def shared_geometry(grid: Grid) -> Item:
    slice_mm, row_mm, column_mm = grid.spacing_mm
    is_even = np.ptp(grid.thicknesses_mm) < 0.01 * slice_mm
    cosines = (*grid.column_step_mm / column_mm, *grid.row_step_mm / row_mm)
    return {
        "PlaneOrientationSequence": {"ImageOrientationPatient": cosines},
        "PixelMeasuresSequence": {
            "PixelSpacing": (row_mm, column_mm),
            "SliceThickness": slice_mm,
            "SpacingBetweenSlices": slice_mm if is_even else None,
        },
    }


def frame_groups(stack: Stack, index: int, derivation: Code, dimension_indices: list[int]) -> Item:
    """The functional groups that tie one frame to slice `index` of the stack."""
    return {
        "FrameContentSequence": {"DimensionIndexValues": dimension_indices},
        "PlanePositionSequence": {"ImagePositionPatient": stack.grid.origins_mm[index].tolist()},
        "DerivationImageSequence": {
            "DerivationCodeSequence": derivation,
            "SourceImageSequence": frame_item(stack.frames[index])
            | {
                "PurposeOfReferenceCodeSequence": concepts.SOURCE_IMAGE,
                "SpatialLocationsPreserved": "YES",
            },
        },
    }
