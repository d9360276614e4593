"""Hands voxels to SimpleITK, whose images are LPS too but always evenly spaced."""

from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from pipelines.imaging.grid import Grid


def itk_image(values: NDArray[Any], grid: Grid) -> sitk.Image:
    """The voxels of an even grid as an image."""
    steps = np.stack(
        [grid.column_step_mm, grid.row_step_mm, grid.normal * grid.thicknesses_mm.mean()]
    )
    spacing_mm = np.linalg.norm(steps, axis=1)
    image = sitk.GetImageFromArray(values)
    image.SetOrigin(grid.origins_mm[0].tolist())
    image.SetSpacing(spacing_mm.tolist())
    image.SetDirection((steps.T / spacing_mm).ravel().tolist())
    return image
