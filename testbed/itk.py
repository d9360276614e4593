"""To and from SimpleITK, whose images are LPS too but always evenly spaced."""

from __future__ import annotations

import numpy as np
import SimpleITK as sitk

from pipelines.errors import InputError
from pipelines.imaging.grid import Grid, Volume
from pipelines.imaging.processing.itk import itk_image
from pipelines.imaging.processing.resampling import evened


def to_image(volume: Volume, *, outside: float = 0.0) -> sitk.Image:
    """A tilted or uneven volume is first resampled onto its `even_grid`."""
    volume = evened(volume, outside=outside)
    return itk_image(volume.values, volume.grid)


def from_image(image: sitk.Image) -> Volume:
    if image.GetDimension() != 3 or image.GetNumberOfComponentsPerPixel() != 1:
        raise InputError("The image is not a three-dimensional scalar volume")
    values = sitk.GetArrayViewFromImage(image).astype(np.float32)
    steps = (np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()).T[::-1]
    return Volume(values, Grid.from_steps(values.shape, steps, image.GetOrigin()))
