"""Marks on real fat that is no lipoma, and fatty tumours painted into real limbs."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from pipelines.imaging.grid import Mask, Volume
from pipelines.regions.marks import Mark, caliper_across


def calipers_on_bright(
    volume: Volume, within: np.ndarray, least: float, count: int
) -> Iterator[Mark]:
    """A caliper across each of the thickest places that are brighter than `least`."""
    grid = volume.grid
    bright = within & (ndimage.uniform_filter(volume.values, (1, 3, 3)) > least)
    bright[:3] = bright[-3:] = False
    depths_mm = np.array(
        [
            ndimage.distance_transform_edt(np.pad(plane, 1), grid.spacing_mm[1:])[1:-1, 1:-1]
            for plane in bright
        ]
    )
    free = np.ones(grid.shape, bool)
    free[: len(free) // 5] = free[-len(free) // 5 :] = False
    for _ in range(count):
        centre = np.unravel_index((depths_mm * free).argmax(), grid.shape)
        if (depth_mm := depths_mm[centre] * free[centre]) < 3:
            return
        axes = np.ogrid[tuple(map(slice, grid.shape))]
        away_mm = np.sqrt(
            sum(
                ((at - to) * mm) ** 2
                for at, to, mm in zip(axes, centre, grid.spacing_mm, strict=True)
            )
        )
        free &= away_mm > max(2 * depth_mm, 35)
        parts, _ = ndimage.label(bright[centre[0]] & (away_mm[centre[0]] < max(1.6 * depth_mm, 12)))
        yield caliper_across(Mask.of((parts == parts[centre[1:]])[None], grid, (centre[0], 0, 0)))


def in_fat(volume: Volume, tumour: Mask, fat: float, capsule: float) -> Volume:
    """The tumour's shape within 25 mm of fat. `capsule` is its border's share of fat's signal."""
    inside, values = tumour.full(), volume.values.copy()
    values[ndimage.distance_transform_edt(~inside, volume.grid.spacing_mm) < 25] = fat
    values[ndimage.binary_dilation(inside, np.ones((1, 3, 3))) & ~inside] = capsule * fat
    noise = np.random.default_rng(0).normal(0, 0.03 * fat, inside.shape).astype(np.float32)
    return Volume(ndimage.gaussian_filter(values, (0, 0.6, 0.6)) + noise, volume.grid)


def as_fatty(volume: Volume, tumour: Mask, fat: float, muscle: float) -> Volume:
    """The tumour with the signal of fat and a capsule 1 mm thick, in its real surroundings."""
    spacing_mm, box = volume.grid.spacing_mm, tumour.box_with(6)
    inside = tumour.full()[box]
    depth_mm = ndimage.distance_transform_edt(inside, spacing_mm)
    noise = np.random.default_rng(0).normal(1, 0.03, inside.shape)
    values = volume.values.copy()
    values[box] = np.where(depth_mm > 1.2 * spacing_mm[1], fat * noise, values[box])
    values[box][inside & (depth_mm <= 1.2 * spacing_mm[1])] = (fat + muscle) / 2
    return Volume(values, volume.grid)
