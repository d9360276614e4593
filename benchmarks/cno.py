"""CNO response on a whole-body pair, beside SimpleITK doing only the registration and N4."""

import json
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from benchmarks.harness import Row, command, seconds
from pipelines.cno.anatomy import Oedema, ScanConditions, scan_legs
from pipelines.cno.phantom import study_of
from pipelines.cno.pipeline import Cno
from pipelines.imaging.grid import Grid, Volume
from pipelines.imaging.study import Kind
from pipelines.phantoms.anatomy import with_rician_noise
from pipelines.phantoms.encoding import Image

SEED = 5000
SLICES = 50
NEW = Oedema("left", (3.0, 0.0, 45.0), 2.0, 2.2)


def run() -> Iterator[Row]:
    Cno().warm()
    with tempfile.TemporaryDirectory() as name:
        for stations, target in ((1, ""), (10, "under 20 s and 1 GB")):
            folder = Path(name) / str(stations)
            write_pair(folder, SEED, stations=stations)
            out = Path(name) / f"out-{stations}"
            elapsed, peak_mb = command("analyze", folder, "--pipeline", "cno", "--out", out)
            (entry,) = json.loads((out / "findings.json").read_text())
            compared = [one["conclusion"] for one in entry["details"]["stations"]]
            assert compared[0] == "worse" and "indeterminate" not in compared, compared
            alone = stations == 1
            yield Row(
                what=f"CNO response, a phantom pair of {2 * stations * SLICES} images, 384×384",
                interface="CLI",
                ours=elapsed,
                peer_name="SimpleITK N4 and rigid registration alone" if alone else "",
                peer=seconds(lambda at=folder: _peer(at), repeats=1, warm=False) if alone else None,
                target=target,
                peak_mb=peak_mb,
            )


def write_pair(folder: Path, seed: int, *, stations: int) -> None:
    for number in (0, 1):
        scans = (_station(seed, at, number) for at in range(stations))
        study_of(seed, number).write(folder, [Image(scan, Kind.STIR) for scan in scans])


def _station(seed: int, at: int, number: int) -> Volume:
    """Each station shows other, adult-sized legs. They are drawn coarsely, to save time."""
    oedema = (NEW,) if number and not at else ()
    visit = ScanConditions(seed=seed + 2 * at + number, oedema=oedema, growth=1.4, noise=0.02)
    steps_mm = np.array([[0, 3.3, 0], [0, 0, -2.2], [2.2, 0, 0]])
    grid = Grid.from_steps((SLICES, 192, 192), steps_mm, [-210, -81, 210 + 40 * (at % 3)])
    coarse = scan_legs(seed + at, visit, grid, thickness_mm=3).values
    values = with_rician_noise(
        coarse.repeat(2, 1).repeat(2, 2), 12, np.random.default_rng(visit.seed)
    )
    fine = Grid.from_steps(values.shape, steps_mm * [[1], [0.5], [0.5]], grid.origins_mm[0])
    origins_mm = fine.origins_mm + np.array([0, 0, 90 * number - 520 * at])
    return Volume(values, replace(fine, origins_mm=origins_mm))


def _peer(folder: Path) -> None:
    """The first steps of a typical script, at a quarter of the resolution."""
    images = []
    for series in sorted(folder.iterdir()):
        image = sitk.ReadImage(sorted(series.iterdir()), sitk.sitkFloat32)
        small, n4 = sitk.Shrink(image, [4, 4, 1]), sitk.N4BiasFieldCorrectionImageFilter()
        n4.SetMaximumNumberOfIterations([20] * 3)
        n4.Execute(small, sitk.OtsuThreshold(small, 0, 1))
        images.append(
            image / sitk.Exp(sitk.Cast(n4.GetLogBiasFieldAsImage(image), sitk.sitkFloat32))
        )
    method = sitk.ImageRegistrationMethod()
    method.SetInitialTransform(sitk.CenteredTransformInitializer(*images, sitk.Euler3DTransform()))
    method.SetMetricAsMattesMutualInformation()
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentage(0.05, SEED)
    method.SetOptimizerAsRegularStepGradientDescent(2, 0.01, 100)
    method.SetOptimizerScalesFromPhysicalShift()
    method.SetShrinkFactorsPerLevel([8, 4])
    method.SetSmoothingSigmasPerLevel([4, 2])
    sitk.Resample(images[1], images[0], method.Execute(*images))
