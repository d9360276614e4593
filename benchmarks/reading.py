"""Reading a series and a study's headers, beside SimpleITK and pydicom."""

import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from pydicom import dcmread

from benchmarks.harness import Row, peak_memory, seconds
from pipelines.identity import derived_uid
from pipelines.imaging.grid import Grid, Volume
from pipelines.imaging.processing.resampling import resample
from pipelines.imaging.reading import read_study
from pipelines.phantoms.writing import FileWriter, dataset_of
from testbed import DATA
from testbed.itk import to_image

CT_SLICE = min((DATA / "liver-ct" / "HCC_007").iterdir())


def run() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = lengthened(CT_SLICE, Path(name) / "usual", 500, stride=1)
        yield _load("Load 500 CT slices of 512 × 512", folder, "no slower than the peer")
        folder = lengthened(CT_SLICE, Path(name) / "archived", 100, stride=1)
        for path in folder.iterdir():
            subprocess.run(["dcmcjpeg", path, path], check=True)
        yield _load("Load 100 JPEG lossless CT slices", folder)
        folder = lengthened(CT_SLICE, Path(name) / "long", 5000, stride=4)
        yield _load("Load 5,000 CT slices of 128 × 128", folder)
        yield _row(
            "Read the headers of 5,000 images",
            lambda: read_study([folder]),
            "pydicom, converting nothing",
            lambda: sum(len(dcmread(f, stop_before_pixels=True)) for f in folder.iterdir()),
        )
    yield _load("Load 20 JPEG 2000 CT slices", DATA / "abdomen-ct" / "example_ct_dicom")
    yield _resampling()


def lengthened(source: Path, folder: Path, slices: int, *, stride: int) -> Path:
    """A long series with a real scanner's header and pixels, its files named out of order."""
    folder.mkdir()
    dataset = dcmread(source)
    pixels = dataset.pixel_array[::stride, ::stride]
    dataset.Rows, dataset.Columns = pixels.shape
    dataset.SliceThickness = 1
    writer = FileWriter(dataset, implicit_vr=False)
    for name, at in enumerate(np.random.default_rng(0).permutation(slices).tolist()):
        own = dataset_of(
            SOPInstanceUID=derived_uid("benchmark", at),
            InstanceNumber=at + 1,
            ImagePositionPatient=[-180, -180, at],
        )
        writer.write(folder / f"{name}.dcm", own, pixels.tobytes())
    return folder


def _load(what: str, folder: Path, target: str = "") -> Row:
    """Both start from the folder and end with sorted, rescaled values."""

    def ours() -> Volume:
        return read_study([folder]).stacks[0].load()

    def peer() -> sitk.Image:
        reader = sitk.ImageSeriesReader()
        reader.SetFileNames(reader.GetGDCMSeriesFileNames(str(folder)))
        return reader.Execute()

    row = _row(what, ours, "SimpleITK series reader", peer, target)
    if not np.array_equal(ours().values, sitk.GetArrayViewFromImage(image := peer())):
        raise RuntimeError(f"The readers disagree on {image.GetSize()} voxels")
    return row


def _resampling() -> Row:
    (stack, _) = read_study([DATA / "sarcoma-thigh"]).stacks
    volume = stack.load()
    steps_mm = [[1.5, 0, 0], [0, 0.05, 0.5], [0, 0.5, -0.05]]
    centre_mm = stack.grid.to_patient(np.array(stack.grid.shape) / 2)
    shape = np.array([100, 320, 320])
    grid = Grid.from_steps(tuple(shape), steps_mm, centre_mm - shape / 2 @ steps_mm)
    image, like = to_image(volume), to_image(Volume(np.zeros(grid.shape, np.float32), grid))
    return _row(
        "Resample an axial MR onto 10 million oblique voxels",
        lambda: resample(volume, grid),
        "SimpleITK Resample",
        lambda: sitk.Resample(image, like),
    )


def _row(
    what: str, ours: Callable[[], object], name: str, peer: Callable[[], object], target: str = ""
) -> Row:
    with peak_memory() as peak:
        ours()
    return Row(
        what=what,
        interface="Python",
        ours=seconds(ours, warm=False),
        peer_name=name,
        peer=seconds(peer, warm=False),
        target=target,
        peak_mb=peak.mb,
    )
