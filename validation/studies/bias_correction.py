"""Bias correction beside SimpleITK.

A random smooth field is imposed on a real image and then corrected. Each figure is the median SD of
a log ratio, so lower is better. Comparing with the original counts its own shading as error.
SimpleITK has its defaults, Otsu's mask and 4×4×1 shrinking; with [coread's
settings](radiomics.md#bias-correction) the two agree.
"""

from collections.abc import Iterator

import numpy as np
import SimpleITK as sitk

from testbed import DATA
from testbed.pyradiomics import usual_n4
from testbed.sarcomas import sarcoma, thigh
from testbed.shading import corrected, residual, shaded
from validation.figures import DataSet, Figure, Used, median

IMAGES = DataSet(
    "Mixed MR",
    "The thigh, four of the sarcomas, and PyRadiomics' `brain2` and `breast1` (BSD-3-Clause)",
)
COMPARISONS = (
    "Imposed field",
    "Left by coread, against the original",
    "Left by SimpleITK, against the original",
    "Left by coread, against its own correction",
    "Left by SimpleITK, against its own correction",
)


def run() -> Iterator[Figure]:
    paths = [DATA / f"pyradiomics-baseline/{name}_image.nrrd" for name in ("brain2", "breast1")]
    paths += [sarcoma(number)[0] for number in ("004", "012", "034", "040")]
    images = [thigh()[0], *map(sitk.ReadImage, paths)]
    residuals = [_residuals(image, seed) for seed, image in enumerate(images, start=100)]
    for what, values in zip(COMPARISONS, np.transpose(residuals), strict=True):
        yield Figure(what, median(values), IMAGES, len(images), Used.NO, ".3f")


def _residuals(image: sitk.Image, seed: int) -> list[float]:
    given = shaded(image, seed)
    pairs = [(correct(given), correct(image)) for correct in (corrected, usual_n4)]
    against_original = [residual(after, image) for after, _ in pairs]
    return [residual(given, image), *against_original, *(residual(*pair) for pair in pairs)]
