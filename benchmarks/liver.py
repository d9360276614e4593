"""Liver: the 89 features beside a script, 50 bootstrap rounds, and whole studies."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import liver_script
from benchmarks.harness import Row, command, peak_memory, seconds
from node.analysis.offline import analyses_of
from node.config import Settings
from pipelines.imaging import Grid, Kind, Mask, Volume, read_study, resample
from pipelines.liver.classes import CLASSES
from pipelines.liver.method.sampling import core_of
from pipelines.liver.phantom import ellipse_in, paint_abdomen
from pipelines.phantoms import Image, PhantomStudy, Series, write_presentation_state
from pipelines.tables import PHANTOM_COLUMN, write_table
from pipelines.texture.planar.features import planar_features
from pipelines.texture.planar.settings import PlanarSettings
from testbed import DATA
from testbed.livers import read_volume

SCAN = DATA / "liver-ct" / "HCC_007"
SETTINGS = PlanarSettings()


def disc(volume: Volume, index: int, diameter_mm: float) -> Mask:
    rows, columns = np.indices(volume.values.shape[1:])
    inside = np.hypot(rows - 215, columns - 115) * volume.grid.spacing_mm[1] < diameter_mm / 2
    return Mask.of(inside[None], volume.grid, (index, 0, 0))


def features(volume: Volume, diameter_mm: float) -> Row:
    masks = [disc(volume, index, diameter_mm) for index in range(5, 12)] * 3
    # The script gets its slices and masks ready made, as coread does.
    slices = [(volume.values[mask.corner[0]], mask.full()[mask.corner[0]].copy()) for mask in masks]

    def ours():
        return [planar_features(volume, mask, SETTINGS) for mask in masks]

    def theirs():
        return [liver_script.features(*one, volume.grid.spacing_mm[1:]) for one in slices]

    with threadpool_limits(1):
        np.testing.assert_allclose(ours(), theirs(), rtol=1e-5, atol=1e-5)
        with peak_memory() as peak:
            ours_s = seconds(ours, repeats=9)
        return Row(
            what=f"89 liver features, {diameter_mm:g} mm region of real CT",
            interface="Python",
            ours=1000 * ours_s / len(masks),
            unit="ms",
            peer_name="scikit-image and NumPy",
            peer=1000 * seconds(theirs) / len(masks),
            target="≥ 10×",
            peak_mb=peak.mb,
        )


def write_features(path: Path, regions: int) -> Path:
    rows = []
    for seed in range(20_000, 20_000 + regions // 3):
        labels = [name for at, name in enumerate(CLASSES) if at != seed % 4]
        abdomen = paint_abdomen(seed, labels, slices=3)
        for label, mask in zip(labels, abdomen.regions, strict=True):
            rows.append([seed, label, 1, *planar_features(abdomen.volume, core_of(mask), SETTINGS)])
    write_table(path, ["patient_id", "label", PHANTOM_COLUMN, *SETTINGS.names], rows)
    return path


def write_thin_ct(folder: Path) -> Path:
    """A real portal phase, resampled to 500 noisy slices of 512 × 512."""
    coarse = read_volume("liver-unlabelled/HCC_002_19970926_contrast2")
    grid = Grid.axial((500, 512, 512), (0.53, 0.78, 0.78), coarse.grid.origins_mm[0])
    thin, random = resample(coarse, grid, outside=-1000), np.random.default_rng(0)
    for plane in thin.values:
        plane += 15 * random.standard_normal(plane.shape, np.float32)
    series = Series([Image(thin, Kind.CT)], description="Portal venous")
    PhantomStudy("PHANTOM-LIVER-THIN").write(folder, [series])
    return folder


def unmarked(folder: Path) -> Row:
    def analyse() -> None:
        (done,) = analyses_of(Settings(), [read_study([folder])], pipeline="liver", model=None)
        assert done.entry["regions"]

    what = "Unmarked CT of 500 slices, from files to encoded results, warm"
    return Row(what=what, interface="Python", ours=seconds(analyse), target="under 5 s")


def run() -> Iterator[Row]:
    (stack,) = read_study([SCAN]).stacks
    volume = stack.load()
    yield features(volume, 25)
    yield features(volume, 80)  # Ten times the pixels.
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for regions, rounds, target in ((150, 50, "under 180 s"), (1500, 10, "")):
            table = write_features(folder / f"{regions}.csv", regions)
            elapsed, mb = command("evaluate", "liver", table, "--out", folder, "--rounds", rounds)
            what = f"{rounds} bootstrap rounds of five architectures, {regions} phantom regions"
            yield Row(what=what, interface="CLI", ours=elapsed, target=target, peak_mb=mb)
        yield unmarked(write_thin_ct(folder / "thin"))
        mark = ellipse_in(disc(volume, 8, 60), "coread liver")
        path = write_presentation_state(folder / "mark.dcm", stack, [mark])
        elapsed, mb = command("analyze", SCAN, path, "--out", folder / "results")
        yield Row(
            what="Liver CT with an ellipse, to results", interface="CLI", ours=elapsed, peak_mb=mb
        )
