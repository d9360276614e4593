"""Imposes a known bias field on SimpleITK images, and measures how much of it is left."""

import numpy as np
import SimpleITK as sitk

from pipelines.imaging.bias import correct_bias
from pipelines.imaging.grid import Volume
from pipelines.texture.lattice import HeaderGrid


def shaded(image, seed):
    """The image under a random smooth field: a slope, a bowl and the glow of a nearby coil."""
    random = np.random.default_rng(seed)
    values = sitk.GetArrayFromImage(image).astype(np.float32)
    axes = np.ix_(*(np.linspace(-1, 1, size, dtype=np.float32) for size in values.shape))
    slopes, bowls, coil = random.uniform(-1, 1, (3, 3)).tolist()
    field = sum(0.2 * s * x + 0.15 * b * x**2 for x, s, b in zip(axes, slopes, bowls, strict=True))
    field += 0.4 * np.exp(-sum((x - at) ** 2 for x, at in zip(axes, coil, strict=True)))
    result = sitk.GetImageFromArray(values * np.exp(field))
    result.CopyInformation(image)
    return result


def corrected(image):
    """A SimpleITK image after coread's N4."""
    volume = Volume(sitk.GetArrayFromImage(image).astype(np.float32), HeaderGrid.of(image))
    return sitk.GetImageFromArray(correct_bias(volume).values)


def residual(image, clean):
    """The field that is left: the standard deviation of the log ratio, over the body."""
    image, clean = sitk.GetArrayFromImage(image), sitk.GetArrayFromImage(clean)
    body = clean > 0.1 * np.percentile(clean, 99)
    return float(np.log(image[body] / clean[body]).std())
