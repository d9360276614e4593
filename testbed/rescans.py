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
