"""The values within a lesion of each image of one of PyRadiomics' image types."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from pipelines.arrays import Floats
from pipelines.errors import InputError
from pipelines.imaging.grid import Mask
from pipelines.texture.filters.boxes import around
from pipelines.texture.filters.laplacian import laplacian_of_gaussian
from pipelines.texture.filters.wavelet import wavelet_bands
from pipelines.texture.names import log_name
from pipelines.texture.settings import ImageSettings

# Each maps the image's largest magnitude, `top`, to itself.
_CURVES: dict[str, Callable[[Floats, float], Floats]] = {
    "Square": lambda x, top: (x * (1 / math.sqrt(top))) ** 2,
    "SquareRoot": lambda x, top: np.sign(x) * np.sqrt(np.abs(x) * top),
    "Logarithm": lambda x, top: np.sign(x) * np.log(np.abs(x) + 1) * (top / np.log(top + 1)),
    "Exponential": lambda x, top: np.exp(x * (np.log(top) / top)),
}


def filtered(
    kind: str, settings: ImageSettings, image: NDArray[Any], lesion: Mask
) -> Iterator[tuple[str, NDArray[Any]]]:
    """Each image's name and its values in `lesion`, whose grid is the image's."""
    box, inside, spacing_mm = lesion.box, lesion.voxels, lesion.grid.spacing_mm
    if kind == "Original":
        yield "original", image[box][inside]
    elif kind == "LoG":
        for sigma_mm in settings.sigma:
            edges = laplacian_of_gaussian(image, spacing_mm, sigma_mm, box)
            yield log_name(sigma_mm), edges[inside]
    elif kind == "Wavelet":
        for name, band in wavelet_bands(image, box, settings):
            yield name, band[inside]
    elif kind == "Gradient":
        block, within = around(image, box, (1, 1, 1))
        part = sitk.GetImageFromArray(block)
        part.SetSpacing(spacing_mm[::-1])
        gradient = sitk.GradientMagnitudeImageFilter()
        gradient.SetUseImageSpacing(settings.gradient_use_spacing)
        gradient.SetNumberOfThreads(1)
        gradient.SetNumberOfWorkUnits(1)
        yield "gradient", sitk.GetArrayFromImage(gradient.Execute(part))[within][inside]
    else:
        if not (top := float(max(image.max(), -image.min()))):
            raise InputError(f"the image is 0 everywhere, so {kind} has no scale")
        yield kind.lower(), _CURVES[kind](image[box][inside].astype(float), top)
