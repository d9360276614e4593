"""Painted lesions of each kind that a mark must grow into, and marks to put on them."""

import numpy as np
from scipy import ndimage

from pipelines.alt.phantom import paint_thigh
from pipelines.imaging.grid import Grid, Mask, Volume
from pipelines.phantoms.anatomy import ellipsoid, paint, smooth_noise
from pipelines.regions.marks import Mark, Shape, caliper_across

KINDS = ("brighter", "darker", "textured", "small on CT", "fat in muscle", "fat touching fat")


def painted_lesion(kind, seed):
    """A volume and the true mask. Two overlapping ellipsoids make a lobed, tilted mass."""
    if kind.startswith("fat"):
        thigh = paint_thigh(seed, superficial=kind == "fat touching fat")
        return thigh.volume, thigh.tumour
    random = np.random.default_rng(seed)
    on_ct = kind == "small on CT"
    grid = Grid.axial((32, 128, 128), (3, 0.8, 0.8) if on_ct else (4, 1, 1))
    centre_mm = grid.to_patient((15.5, 63.5, 63.5))
    radius_mm = random.uniform(6, 12) if on_ct else random.uniform(14, 24)
    share = np.zeros(grid.shape, np.float32)
    for _ in range(2):
        axes = np.linalg.qr(random.normal(size=(3, 3)))[0]
        radii_mm = radius_mm * random.uniform(0.65, 1.35, 3)
        lobe_mm = centre_mm + 0.2 * radius_mm * random.normal(size=3)
        share = np.maximum(share, ellipsoid(grid, lobe_mm, radii_mm, axes=axes))
    values = (
        55 + 2 * smooth_noise(grid, 10, random)
        if on_ct
        else 300 + 8 * smooth_noise(grid, 10, random)
    )
    texture = smooth_noise(grid, 1, random)
    tissue = {"brighter": 450 + 20 * texture, "darker": 200, "textured": values + 60 * texture}
    paint(values, share, tissue.get(kind, 25))
    values += random.normal(0, 12, grid.shape).astype(np.float32)
    return Volume(values, grid), Mask.of(share > 0.5, grid)


def mark_on(mask, shape):
    """What a careful reader would draw on the largest slice."""
    line = caliper_across(mask)
    if shape is Shape.LINE:
        return line
    grid, index = mask.grid, line.slice_on(mask.grid)
    plane = mask.full()[index]
    if shape is Shape.POINT:
        depth = ndimage.distance_transform_edt(plane)
        return Mark.on_slice(grid, index, shape, np.unravel_index(depth.argmax(), plane.shape))
    points = grid.to_patient(np.insert(np.argwhere(plane), 0, index, axis=1)) - line.centre_mm
    along = np.subtract(*line.points_mm) / line.length_mm
    across = np.cross(grid.normal, along)
    if shape is Shape.POLYGON:
        angles = np.linspace(0, 2 * np.pi, 12, endpoint=False)[:, None]
        outermost = (points @ (np.cos(angles) * along + np.sin(angles) * across).T).argmax(axis=0)
        return Mark(shape, line.centre_mm + points[outermost])
    sides = np.array([(points @ across).min(), (points @ across).max()])
    if shape is Shape.ELLIPSE:
        sides -= sides.mean()
    return Mark(shape, np.concatenate([line.points_mm, line.centre_mm + sides[:, None] * across]))


def edge_to_edge(mask):
    """The longest diameter of the largest slice, to the outer edges of its end pixels."""
    line = caliper_across(mask)
    half_pixel = np.subtract(*line.points_mm) / line.length_mm * mask.grid.spacing_mm[1] / 2
    return Mark(Shape.LINE, line.points_mm + np.array([half_pixel, -half_pixel]))


def lengthwise(mask, random):
    """A caliper from end to end on the longest coronal view of an axial mask, 3% astray (SD)."""
    row = mask.voxels.any(axis=2).sum(axis=0).argmax()
    plane = mask.voxels[:, row]
    first, last = np.flatnonzero(plane.any(axis=1))[[0, -1]]
    columns = [np.flatnonzero(plane[at]).mean() for at in (first, last)]
    ends = np.column_stack([(first - 0.5, last + 0.5), (row, row), columns])
    ends[:, 0] += random.normal(0, 0.03 * (last - first + 1), 2)
    return Mark(Shape.LINE, mask.grid.to_patient(ends + mask.corner))


def careless(line, grid, random):
    """One slice off, with each end astray by 5% of the length (SD) along each axis."""
    pixels = grid.to_index(line.points_mm)
    astray = random.normal(0, 0.05 * line.length_mm, (2, 2)) / grid.spacing_mm[1:]
    index = round(pixels[0, 0]) + random.choice([-1, 1])
    return Mark.on_slice(grid, index, Shape.LINE, pixels[:, 1:] + astray)


def dice(first, second):
    shared = first.full()[second.box] & second.voxels
    return 2 * shared.sum() / (first.voxels.sum() + second.voxels.sum())


def thickest_fat(volume, tumour, least):
    """Tissue brighter than `least`, within 15 mm of the deepest point in it."""
    spacing_mm = volume.grid.spacing_mm
    bright = (ndimage.uniform_filter(volume.values, (1, 3, 3)) > least) & ~tumour.full()
    depth_mm = ndimage.distance_transform_edt(np.pad(bright, 1), spacing_mm)[1:-1, 1:-1, 1:-1]
    centre = np.unravel_index(depth_mm.argmax(), depth_mm.shape)
    offsets_mm = (np.indices(bright.shape).T - centre) * spacing_mm
    return Mask.of((np.linalg.norm(offsets_mm, axis=-1).T < 15) & bright, volume.grid)
