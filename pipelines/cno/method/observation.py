"""A lesion as one visit shows it, measured on that visit's own voxels."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from pipelines.arrays import Flags, Floats
from pipelines.cno.method.foci import Patch
from pipelines.cno.method.scan import window
from pipelines.cno.method.stations import Station
from pipelines.imaging.grid import Grid, Mask, Volume
from pipelines.imaging.processing.raster import Raster, affine

_RING_MM = 7.0
_MIN_CONTRAST = 0.35
_SMALLEST_ML = 0.1


@dataclass(frozen=True, eq=False, kw_only=True)
class Observation:
    """A lesion as one visit shows it."""

    station: Station
    centre_mm: Floats
    place: Mask
    """Where the lesion is or was, on the station's grid."""
    mask: Mask
    """What is bright there; empty if nothing is."""
    signal_ratio: float
    """The median over reference tissue: of `mask`, or of `place` where that is empty."""


def observe(station: Station, patch: Patch, *, outline: Mask | None = None) -> Observation | None:
    """Outline a lesion at half its height over its surroundings, unless a reader has outlined it.

    None if the place lies outside the station.
    """
    place = outline or _place(station.stack.grid, patch)
    if place.is_empty:
        return None
    box = place.box_with(_RING_MM)
    volume = station.read(box[0]).cropped((slice(None), *box[1:]))
    corner = tuple(side.start for side in box)
    margins = [
        (own.start - side.start, side.stop - own.stop)
        for own, side in zip(place.box, box, strict=True)
    ]
    inside = np.pad(place.voxels, margins)
    bright = inside if outline else _bright(volume, inside)
    return Observation(
        station=station,
        centre_mm=patch.centre_mm,
        place=place,
        mask=Mask.of(bright, place.grid, corner),
        signal_ratio=float(np.median(volume.values[bright if bright.any() else inside])),
    )


def patch_of(mask: Mask) -> Patch:
    """Converts a mask to a patch."""
    return Patch(mask.voxels, affine(mask.grid.cropped(mask.box)))


def _place(grid: Grid, patch: Patch) -> Mask:
    at = grid.to_index(patch.points_mm)
    margin = 2 / np.array(grid.spacing_mm) + 1
    low = np.clip(at.min(axis=0) - margin, 0, grid.shape).astype(int)
    high = np.clip(at.max(axis=0) + margin + 1, 0, grid.shape).astype(int)
    if (low >= high).any():
        return Mask(np.zeros((0, 0, 0), dtype=bool), grid)
    part = grid.cropped(tuple(map(slice, low, high)))
    box, flags = patch.on(Raster(np.zeros(part.shape, dtype=np.float32), affine(part)), 3.0)
    return Mask.of(
        flags, grid, tuple(int(a) + side.start for a, side in zip(low, box, strict=True))
    )


def _bright(volume: Volume, inside: Flags) -> Flags:
    grid, spacing_mm = volume.grid, np.array(volume.grid.spacing_mm)
    values = ndimage.gaussian_filter(volume.values, (0, *(0.6 / spacing_mm[1:])))
    near = ndimage.maximum_filter(inside, window(grid, 4.5))
    background = float(np.median(values[~near])) if not near.all() else 1.0
    # Only what is a few millimetres thick sets the height, so a vessel crossing the place does not.
    solid = ndimage.minimum_filter(values, window(grid, 4.0, through=False))
    height = float(solid[inside].max()) - background
    if height < max(_MIN_CONTRAST, 0.25 * background):
        return np.zeros_like(inside)
    cores = inside & (solid > background + height / 2)
    level = (background + float(np.percentile(values[cores], 75))) / 2
    around = ndimage.maximum_filter(cores, (3, *window(grid, 8.0)[1:]))
    bright = np.asarray(near & around & (values > level))
    return bright if bright.sum() * spacing_mm.prod() / 1000 >= _SMALLEST_ML else bright & False
