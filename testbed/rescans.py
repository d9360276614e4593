"""Second scans made from a real MR volume. SimpleITK does the moving, so the registration under
test shares no code with it."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial.transform import Rotation

from pipelines.cno.anatomy import as_acquired
from pipelines.imaging.grid import Grid, Volume


def read_image(path):
    image = sitk.ReadImage(str(path))
    steps = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    values = sitk.GetArrayFromImage(image).astype(np.float32)
    return Volume(values, Grid.from_steps(values.shape, steps.T[::-1], image.GetOrigin()))


def tissue_level(volume):
    """The commonest signal in the middle of the image, which is muscle's or the like."""
    _, rows, columns = volume.values.shape
    middle = volume.values[:, rows // 4 : -rows // 4, columns // 4 : -columns // 4]
    some = middle[:, ::2, ::2]
    counts, edges = np.histogram(np.log(some[some > 0.2 * some.mean()]), 40)
    return float(np.exp(edges[ndimage.uniform_filter1d(counts, 3).argmax() :][:2].mean()))


def pick_place(volume, rng):
    """An index in any tissue that is not already bright, 12 mm or more inside skin and stack."""
    spacing_mm = np.array(volume.grid.spacing_mm)
    steps = np.maximum(np.round(2 / spacing_mm).astype(int), 1)
    small = ndimage.gaussian_filter(volume.values, 1.5 / spacing_mm)[
        tuple(map(slice, [None] * 3, [None] * 3, steps))
    ]
    level = tissue_level(volume)
    body = np.array([ndimage.binary_fill_holes(plane) for plane in small > 0.6 * level])
    depth_mm = ndimage.distance_transform_edt(np.pad(body, 1), spacing_mm * steps)[1:-1, 1:-1, 1:-1]
    plain = ndimage.uniform_filter(small, np.ceil(10 / (spacing_mm * steps))) < 1.4 * level
    places = np.argwhere((depth_mm > 12) & plain) * steps
    inner = np.abs(places[:, 0] / (len(volume.values) - 1) - 0.5) < 0.33
    return rng.choice(places[inner]) + rng.uniform(-0.5, 0.5, 3)


def implant(volume, index, *, volume_ml=1.0, ratio=3.0):
    """A ball `ratio` times as bright as muscle, or as what it replaces if that is brighter."""
    spacing_mm, radius_mm = np.array(volume.grid.spacing_mm), np.cbrt(volume_ml * 750 / np.pi)
    reach = (radius_mm + 2) / spacing_mm + 1
    box = tuple(
        slice(max(int(a), 0), min(int(b) + 1, n))
        for a, b, n in zip(index - reach, index + reach, volume.values.shape, strict=True)
    )
    z, y, x = (
        (axis - at) * mm for axis, at, mm in zip(np.ogrid[box], index, spacing_mm, strict=True)
    )
    depths_mm = np.linspace(-0.4, 0.4, 5) * spacing_mm[0]
    distances = [np.sqrt((z + depth) ** 2 + y**2 + x**2) for depth in depths_mm]
    share = np.clip(0.5 + radius_mm - np.array(distances), 0, 1).mean(axis=0)
    values = volume.values.copy()
    level = max(tissue_level(volume), np.median(values[box][share > 0.5]))
    values[box] += share * np.maximum(ratio * level - values[box], 0)
    return Volume(values, volume.grid)


def rescan(volume, rng, *, moved=True):
    """The same anatomy in a new pose, on a new matrix, with new shading, gain and noise.

    The pose turns by up to 8° in the slice and 4° out of it, shifts by up to 10 mm, bends by up to
    2 mm and grows by up to 3%. What the first scan did not cover is air. The table moves by up to
    300 mm.
    """
    grid, values = volume.grid, volume.values
    spacing_mm = np.array(grid.spacing_mm)
    coarsen = rng.uniform(1, 1.5) if moved else 1.0
    new_spacing_mm = spacing_mm * [1, coarsen, coarsen]
    shape = np.round(values.shape * spacing_mm / new_spacing_mm).astype(int)
    if moved:
        image = sitk.GetImageFromArray(values)
        image.SetSpacing(spacing_mm[::-1].tolist())
        turn = Rotation.from_rotvec(rng.uniform(-1, 1, 3) * [4, 4, 8], degrees=True).as_matrix()
        centre_mm = ((np.array(values.shape) - 1) * spacing_mm / 2)[::-1]
        matrix = (turn / rng.uniform(1, 1.03)).ravel()
        pose = sitk.AffineTransform(matrix, rng.uniform(-1, 1, 3) * [10, 10, 6], centre_mm)
        bend = sitk.GetImageFromArray(rng.uniform(-2, 2, (3, 4, 4, 3)), isVector=True)
        bend.SetSpacing((2 * centre_mm / [3, 3, 2]).tolist())
        both = sitk.CompositeTransform([pose, sitk.DisplacementFieldTransform(bend)])
        size, spacing = shape[::-1].tolist(), new_spacing_mm[::-1].tolist()
        moved_image = sitk.Resample(image, size, both, sitk.sitkLinear, (0, 0, 0), spacing)
        values = sitk.GetArrayFromImage(moved_image)
    signal = as_acquired(
        values / np.float32(tissue_level(volume)), rng, noise=rng.uniform(0.05, 0.2)
    )
    steps_mm = [
        grid.normal * spacing_mm[0],
        grid.row_step_mm * coarsen,
        grid.column_step_mm * coarsen,
    ]
    origin_mm = grid.origins_mm[0] + [0, 0, rng.uniform(-300, 300)]
    return Volume(signal * 100, Grid.from_steps(values.shape, steps_mm, origin_mm))
