"""The grid to which a lesion and its image are resampled, laid as PyRadiomics lays it.

Its axes are those of the mask's grid, the two share the corner of their first voxel, and it covers
the lesion with a margin for the filters.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from pipelines.arrays import Floats
from pipelines.errors import InputError
from pipelines.imaging import Grid, Mask, even_grid

MAX_VOXELS = 10_000_000


@dataclass(frozen=True, eq=False, kw_only=True)
class HeaderGrid(Grid):
    """An even grid that keeps the numbers of an image file's header to the last bit.

    With slices of 1, 3 or 5 mm, planes of the lattice lie exactly between two of the mask, and
    rounding error decides which is nearer. These numbers make it decide as in PyRadiomics.
    """

    header_spacing_mm: Floats
    header_axes: Floats
    """Unit vectors, as rows in array order."""

    @classmethod
    def laid(
        cls, shape: tuple[int, ...], spacing: Floats, axes: Floats, origin: Floats
    ) -> HeaderGrid:
        grid = Grid.from_steps(shape, axes * spacing[:, None], origin)
        return cls(**vars(grid), header_spacing_mm=spacing, header_axes=axes)

    @classmethod
    def of(cls, image: sitk.Image) -> HeaderGrid:
        axes = np.reshape(image.GetDirection(), (3, 3)).T[::-1]
        spacing = np.array(image.GetSpacing()[::-1])
        return cls.laid(image.GetSize()[::-1], spacing, axes, np.array(image.GetOrigin()))

    @classmethod
    def covering(cls, grid: Grid) -> HeaderGrid:
        """The same voxels if the grid is even, and else an even grid around them."""
        grid = even_grid(grid)
        if isinstance(grid, HeaderGrid):
            return grid
        spacing = np.array(grid.spacing_mm)
        if len(grid.origins_mm) > 1:
            spacing[0] = np.ptp(grid.origins_mm @ grid.normal) / (len(grid.origins_mm) - 1)
        axes = [grid.normal, grid.row_step_mm / spacing[1], grid.column_step_mm / spacing[2]]
        return cls.laid(grid.shape, spacing, np.array(axes), grid.origins_mm[0])

    def blank(self) -> sitk.Image:
        return self.place(sitk.Image(self.shape[::-1], sitk.sitkUInt8))

    def place(self, image: sitk.Image) -> sitk.Image:
        """Gives an image this grid's origin, spacing and axes."""
        image.SetOrigin(self.origins_mm[0].tolist())
        image.SetSpacing(self.header_spacing_mm[::-1].tolist())
        image.SetDirection(self.header_axes[::-1].T.ravel().tolist())
        return image


def lattice_spacing(mask: Mask, grid: HeaderGrid, wanted_mm: tuple[float, ...]) -> Floats:
    """The mask's `grid` keeps its spacing where 0 is wanted, or the mask is one voxel thick."""
    changes = (np.array(mask.voxels.shape) > 1) & (np.array(wanted_mm) > 0)
    return np.where(changes, wanted_mm, grid.header_spacing_mm)


def check_voxels(shape: Iterable[float]) -> None:
    """Raises `InputError` for a box that is too large to describe."""
    if not math.prod(shape) <= MAX_VOXELS:
        raise InputError(f"the region's bounding box holds over {MAX_VOXELS:,} voxels")


def lattice_around(
    mask: Mask, grid: HeaderGrid, wanted_mm: tuple[float, ...], margin: int
) -> HeaderGrid:
    """Lays the lattice around a mask whose own grid is `grid`, with `margin` voxels to spare."""
    old, first, extent = grid.header_spacing_mm, np.array(mask.corner), np.array(mask.voxels.shape)
    new = lattice_spacing(mask, grid, wanted_mm)
    lowest = np.floor((first - 0.5) * (old / new) - margin)
    highest = np.ceil((first + extent - 0.5) * (old / new) + margin)
    lowest = np.maximum(lowest, 0)
    shape = np.minimum(highest, np.ceil(grid.shape * (old / new)) - 1) - lowest + 1
    check_voxels(shape.tolist())
    start = 0.5 * (new - old) / old + lowest / (old / new)
    one_voxel = grid.place(sitk.Image((1, 1, 1), sitk.sitkUInt8))
    origin = one_voxel.TransformContinuousIndexToPhysicalPoint(start[::-1].tolist())
    return HeaderGrid.laid(tuple(map(int, shape)), new, grid.header_axes, np.array(origin))


def nearest(mask: Mask, grid: HeaderGrid, lattice: HeaderGrid) -> NDArray[np.uint8]:
    """Resamples a mask to the lattice by nearest neighbour.

    At each voxel of the lattice, 1 within the mask, 2 beyond the mask's `grid`, and else 0.
    """
    image = grid.blank()
    image[mask.box[::-1]] = sitk.GetImageFromArray(mask.voxels.astype(np.uint8))
    return resampled(image, lattice, "sitkNearestNeighbor", sitk.sitkUInt8, beyond=2)


def resampled(
    image: sitk.Image, lattice: HeaderGrid, interpolator: str, pixel: int, *, beyond: float
) -> NDArray[Any]:
    """ITK's resampling, on the calling thread."""
    resampler = sitk.ResampleImageFilter()
    resampler.SetReferenceImage(lattice.blank())
    resampler.SetInterpolator(getattr(sitk, interpolator))
    resampler.SetOutputPixelType(pixel)
    resampler.SetDefaultPixelValue(beyond)
    resampler.SetNumberOfThreads(1)
    resampler.SetNumberOfWorkUnits(1)
    return np.asarray(sitk.GetArrayFromImage(resampler.Execute(image)))
