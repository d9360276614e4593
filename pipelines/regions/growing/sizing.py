"""Finds how large the lesion at a point is, as the caliper that its author did not draw."""

import numpy as np
from scipy import ndimage

from pipelines.arrays import Floats
from pipelines.imaging.grid import Volume
from pipelines.regions.geometry.polygons import farthest_pair
from pipelines.regions.marks import Mark, Shape

_RADII_MM = np.geomspace(3, 90, 16)
_ANGLES = np.linspace(0, 2 * np.pi, 48, endpoint=False)
_STEPS = np.linspace(0, 2.4, 49)
"""Along each ray, in units of the radius being tried."""
_MIN_ENCLOSED = 0.5


def caliper_at(point: Mark, volume: Volume) -> Mark | None:
    """Estimates the longest diameter of the lesion at a point; None if no border encloses it."""
    grid = volume.grid
    index, *centre = grid.to_index(point.centre_mm)
    index = int(np.clip(round(index), 0, grid.shape[0] - 1))
    pixels = np.nan_to_num(volume.values[index])
    image = ndimage.gaussian_filter(pixels, 0.8)
    texture = ndimage.gaussian_filter(np.abs(pixels - image), 2)
    pixel_mm = np.array(grid.spacing_mm[1:])
    middle, radii = np.array(centre), _RADII_MM[2 * pixel_mm.min() < _RADII_MM]
    for _ in range(3):
        tried = [_border((image, texture), middle, radius / pixel_mm) for radius in radii]
        score, border = max(tried, key=lambda found: found[0], default=(0, middle[None]))
        middle = (border.min(axis=0) + border.max(axis=0)) / 2
    if score < _MIN_ENCLOSED:
        return None
    return Mark.on_slice(grid, index, Shape.LINE, farthest_pair(border * pixel_mm) / pixel_mm)


def _border(images: tuple[Floats, ...], middle: Floats, radius: Floats) -> tuple[float, Floats]:
    """Where each ray leaves tissue like that near the middle, and how well that encloses it."""
    rays = np.stack([np.sin(_ANGLES), np.cos(_ANGLES)], axis=1) * radius
    places = (middle + rays[:, None] * _STEPS[:, None]).transpose(2, 0, 1)
    unlike = np.zeros(places.shape[1:])
    for image, least in zip(images, (0.04, 0.3), strict=True):
        values = ndimage.map_coordinates(image, places, order=1, mode="nearest")
        core = values[:, (_STEPS > 0.1) & (_STEPS < 0.65)]
        offset = np.abs(values - np.median(core))
        spread = 1.5 * np.median(np.abs(core - np.median(core))) + least * offset.mean()
        unlike = np.maximum(unlike, np.clip(offset / (2 * spread + 1e-12) - 1, 0, 1))
    # The best place to split a ray into like and unlike; a septum alone does not end the lesion.
    gains = np.cumsum(0.35 - unlike, axis=1) - 3 * (_STEPS - 1) ** 2
    ends = ndimage.median_filter(_STEPS[gains.argmax(axis=1)], 5, mode="wrap")
    beyond = _STEPS - ends[:, None]
    outside, inside = unlike[(beyond > 0) & (beyond < 0.4)], unlike[beyond < -0.1]
    if not (outside.size and inside.size):
        return 0, middle[None]
    score = outside.mean() - inside.mean() - 0.2 * abs(np.log(ends.mean() + 0.01))
    return float(score), middle + rays * ends[:, None]
