"""What lies round a lesion on T1: whether it has a border, and what is beyond that."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from pipelines.alt.method.skin import air_in
from pipelines.arrays import Flags, Floats, Values, where
from pipelines.imaging.grid import Mask, Volume
from pipelines.parallel import in_threads

_RING_MM = (3.0, 8.0)
_BORDER_MM = 3.0
"""An outline may be this far off the border that it stands for."""
_SKIN_MM = 4.0
_MUSCLE = 0.2
"""How far muscle's signal may be from 0, on a scale from 0 at muscle to 1 at fat."""
_CAPSULE = 0.8
"""Of the lesion's own signal on that scale. A capsule is thinner than a pixel, and so is faint."""
_MOST_SLICES = 7


@dataclass(frozen=True, kw_only=True)
class Surroundings:
    """Shares of the tissue in a ring round the outline, and of the outline itself."""

    muscle: float
    subcutaneous: float
    """Fat with no muscle between it and the skin, and the skin itself."""
    unexplained: float
    """Deep tissue that is brighter than muscle. The rest is darker than muscle, as bone is."""
    open_border: float
    """Where the lesion's signal runs on across the outline, without even a dark line."""


def ring_and_near(plane: Flags, pixel_mm: tuple[float, ...]) -> tuple[Flags, Flags]:
    """The pixels of a slice that lie a little way outside a lesion, and all within that ring."""
    rows, columns = (np.flatnonzero(plane.any(axis=axis)) for axis in (1, 0))
    away_mm = np.full(plane.shape, np.inf, np.float32)
    if len(rows):
        reach = np.ceil(np.divide(_RING_MM[1], pixel_mm)).astype(int)
        first, last = np.array([rows[[0, -1]], columns[[0, -1]]]).T
        box = tuple(map(slice, np.maximum(first - reach, 0), last + reach + 1))
        away_mm[box] = ndimage.distance_transform_edt(~plane[box], pixel_mm)
    near = away_mm <= _RING_MM[0]
    return (away_mm <= _RING_MM[1]) & ~near, near


def middle_slices(lesion: Mask) -> list[int]:
    """Some of the slices that cut the lesion's border squarely: those with much of its area."""
    areas = np.count_nonzero(lesion.voxels, axis=(1, 2))
    large = np.flatnonzero(areas >= 0.4 * areas.max()) + lesion.corner[0]
    return sorted({int(large[round(at)]) for at in np.linspace(0, len(large) - 1, _MOST_SLICES)})


def surroundings_of(corrected: Volume, lesion: Mask, levels: tuple[float, float]) -> Surroundings:
    """Look round a lesion. `levels` is the signal of muscle and of fat."""
    muscle, fat = levels
    # Thin out fine pixels, which would add only noise and time.
    step = max(1, int(1 / min(lesion.grid.spacing_mm[1:])))
    pixel_mm = tuple(step * mm for mm in lesion.grid.spacing_mm[1:])
    whole = lesion.full()

    def tissues_in(index: int) -> list[int]:
        plane = ndimage.uniform_filter(corrected.values[index], step)[::step, ::step]
        air, inside = air_in(plane, muscle, pixel_mm), whole[index, ::step, ::step]
        return _tissues((plane - muscle) / (fat - muscle), inside, air, pixel_mm)

    counts = np.sum(in_threads(tissues_in, middle_slices(lesion)), axis=0)
    muscular, subcutaneous, unexplained, _ = counts / max(counts.sum(), 1)
    return Surroundings(
        muscle=muscular,
        subcutaneous=subcutaneous,
        unexplained=unexplained,
        open_border=_open_border(corrected, lesion, whole, muscle, step),
    )


def _tissues(signal: Values, inside: Flags, air: Flags, pixel_mm: tuple[float, ...]) -> list[int]:
    pixels = np.argwhere(ring_and_near(inside, pixel_mm)[0] & ~air)
    neighbours = sliding_window_view(np.pad(signal, 1, "edge"), (3, 3))[*pixels.T]
    values = np.sort(neighbours.reshape(-1, 9))[:, 4]
    shallow = np.zeros(len(pixels), bool)
    if air.any():
        depths_mm, nearest = ndimage.distance_transform_edt(~air, pixel_mm, return_indices=True)
        paths = np.linspace(pixels.T, nearest[:, *pixels.T], 40).round().astype(int)
        rows, columns = paths[:, 0], paths[:, 1]
        barrier = (signal < 0.5) & (depths_mm > _SKIN_MM) & ~inside
        own_mm = depths_mm[*pixels.T]
        crossed_mm = barrier[rows, columns].mean(axis=0) * own_mm
        shallow = (own_mm <= _SKIN_MM) | ((values > 0.5) & (crossed_mm < 1.5))
    deep = values[~shallow]
    kinds = (abs(deep) <= _MUSCLE, shallow, deep > _MUSCLE, deep < -_MUSCLE)
    return [int(kind.sum()) for kind in kinds]


def _open_border(corrected: Volume, lesion: Mask, whole: Flags, muscle: float, step: int) -> float:
    """Short lines cross the outline at right angles, on every side and at both ends."""
    spacing_mm = np.array(lesion.grid.spacing_mm)
    box = lesion.box_with(_RING_MM[1] + spacing_mm[0])
    inside, values = whole[box], corrected.values[box]
    thinning = np.array([1, step, step])
    sigmas = np.maximum(2 / (spacing_mm * thinning), 0.7)
    smooth = ndimage.gaussian_filter(inside[:, ::step, ::step].astype(np.float32), sigmas)
    # Each face of a voxel counts by its area.
    points, areas = [], []
    for axis in range(3):
        faces = where(np.diff(inside, axis=axis)) + 0.5 * np.eye(3)[axis]
        points.append(faces)
        areas.append(np.full(len(faces), 1 / spacing_mm[axis]))
    every = max(1, sum(map(len, points)) // 4000)
    faces, weights = np.concatenate(points)[::every], np.concatenate(areas)[::every]
    if not len(faces):
        return 1.0
    at = faces / thinning
    slopes = [_at(smooth, at + half) - _at(smooth, at - half) for half in np.eye(3) / 2]
    inward = np.column_stack(slopes) / (spacing_mm * thinning)
    inward /= np.linalg.norm(inward, axis=1, keepdims=True) + 1e-9
    reach_mm = np.maximum(_BORDER_MM, np.abs(inward) @ spacing_mm)
    steps = np.linspace(-1, 1, 13)[:, None, None] * reach_mm[:, None] * inward / spacing_mm
    darkest = _at(values, faces + steps).min(axis=0)
    own = np.median(values[inside])
    return float(np.average(darkest > muscle + _CAPSULE * (own - muscle), weights=weights))


def _at(values: Values, points: Floats) -> Values:
    coordinates = np.moveaxis(points, -1, 0)
    return np.asarray(ndimage.map_coordinates(values, coordinates, order=1, mode="nearest"))
