"""CNO on true repeat scans.

Two adults' sacroiliac joints were scanned before and after treatment. Only the T1 is public, so it
stands in for a STIR, and both pairs were used to set the rules. With no landmarks, registration is
judged by correlation, which is close to what coread optimises. SimpleITK's is rigid, by mutual
information.
"""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import SimpleITK as sitk

from pipelines.cno.analysis import analyse
from pipelines.cno.method.stations import Pairing
from pipelines.cno.selection import CnoInputs
from pipelines.imaging.processing.raster import Raster
from testbed.oedema import repeat_pair, write_visit
from validation.figures import Figure, Used, share, single
from validation.studies.cno_oedema import OEDEMA


def run() -> Iterator[Figure]:
    stable = []
    for number in (1, 2):
        pairing, response = _compared(number)
        stable.append(response == "stable")
        fixed, moving = (scan.fine for scan in pairing.difference.scans)
        aligned = {
            "coread": pairing.difference.alignment.resample(moving, fixed),
            "SimpleITK": _peer(fixed, moving),
        }
        both = np.isfinite(list(aligned.values())).all(axis=0)
        for method, values in aligned.items():
            what = f"CNO: correlation of repeat pair {number}, registered by {method}"
            correlation = np.corrcoef(fixed.values[both], values[both])[0, 1]
            yield Figure(what, single(correlation), OEDEMA, 1, Used.YES)
    what = "CNO: no signal change listed in a true repeat T1"
    yield Figure(what, share(stable), OEDEMA, len(stable), Used.YES, ".0%")


def _compared(number: int) -> tuple[Pairing, str]:
    seen: list[Pairing] = []
    with TemporaryDirectory() as folder:
        before, after = (
            write_visit(Path(folder), at, volume) for at, volume in enumerate(repeat_pair(number))
        )
        inputs = CnoInputs(stacks=after.stacks, prior_stacks=before.stacks)
        response = analyse(inputs, watch=lambda pairing, *_: seen.append(pairing)).response
    return seen[0], response.value


def _peer(fixed: Raster, moving: Raster) -> np.ndarray:
    images = [sitk.GetImageFromArray(one.values) for one in (fixed, moving)]
    for image, raster in zip(images, (fixed, moving), strict=True):
        image.SetSpacing(raster.spacing_mm[::-1].tolist())
        image.SetDirection((raster.to_mm[:3, :3] / raster.spacing_mm)[:, ::-1].ravel().tolist())
    start = sitk.CenteredTransformInitializer(
        *images, sitk.Euler3DTransform(), sitk.CenteredTransformInitializerFilter.GEOMETRY
    )
    method = sitk.ImageRegistrationMethod()
    method.SetInitialTransform(start)
    method.SetMetricAsMattesMutualInformation()
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentage(0.2, 1)
    method.SetOptimizerAsRegularStepGradientDescent(2, 0.01, 100)
    method.SetOptimizerScalesFromPhysicalShift()
    method.SetShrinkFactorsPerLevel([3, 1])
    method.SetSmoothingSigmasPerLevel([3, 0])
    moved = sitk.Resample(images[1], images[0], method.Execute(*images), sitk.sitkLinear, np.nan)
    return sitk.GetArrayFromImage(moved)
