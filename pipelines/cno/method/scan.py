"""One station made ready to compare: cropped to the body, flattened, and scaled so muscle is 1."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from pipelines.arrays import Flags, Floats, Values
from pipelines.imaging.grid import Grid, Volume
from pipelines.imaging.processing.raster import Raster, apply

FINE_MM = 1.7
COARSE_MM = 3.4

_BODY_POINTS = 3000
_DEEP_MM = 500.0
_SHADING_MM = 35.0
_GAIN_SAMPLE_MM = 12.0
_SMALLEST_BODY_ML = 20.0


@dataclass(frozen=True, eq=False)
class NormalisedScan:
    """A station without shading, scaled so that reference tissue is 1."""

    fine: Raster
    reference: Raster
    """The signal of reference tissue at each place, in the scanner's units."""
    air: float
    """Signal under this is not tissue."""
    acquired: Raster
    """One voxel for each slice of `fine`: 0 where a missing slice was filled in, else 1."""

    @cached_property
    def coarse(self) -> Raster:
        return self.fine.coarser(COARSE_MM)

    @cached_property
    def body(self) -> Flags:
        """On `coarse`. Cortex is as dark as air, so narrow gaps are closed."""
        return self._closed(self.coarse.values > self.air, 10)

    @cached_property
    def outline(self) -> Flags:
        """`body` with its bays closed: suppressed marrow and fat can be as dark as air."""
        return self._closed(self.body, 24)

    def _closed(self, flags: Flags, gap_mm: float) -> Flags:
        size = window(self.coarse, gap_mm, through=False)
        rows, columns = size[1] // 2 + 1, size[2] // 2 + 1
        padded = np.pad(flags, [(0, 0), (rows, rows), (columns, columns)])
        closed = ndimage.grey_closing(padded, size)[:, rows:-rows, columns:-columns]
        return np.array([ndimage.binary_fill_holes(plane) for plane in closed])

    @cached_property
    def depth_mm(self) -> Values:
        """How far inside `outline` each voxel is."""
        return depth_in(self.outline, self.coarse)

    @cached_property
    def skin_mm(self) -> Values:
        """How far each voxel is from air, which unlike `depth_mm` counts the gap between limbs."""
        return depth_in(self.body, self.coarse)

    @cached_property
    def tissue_mm(self) -> Floats:
        """Points spread evenly through `outline`."""
        return _some(self.outline, self.coarse)

    @property
    def body_ml(self) -> float:
        return float(self.outline.sum() * voxel_ml(self.coarse))


def prepare(volume: Volume, gaps: Sequence[int] = ()) -> NormalisedScan | None:
    """Crops and normalises a station.

    None if the station shows no body. Slices are missing after those at `gaps`.
    """
    fine = Raster.of(volume, FINE_MM)
    coarse = fine.coarser(COARSE_MM)
    air = _air_limit(coarse.values)
    tissue = coarse.values > air
    if tissue.sum() * voxel_ml(coarse) < _SMALLEST_BODY_ML:
        return None
    factors = np.round(coarse.spacing_mm / fine.spacing_mm).astype(int)
    solid = ndimage.minimum_filter(tissue, (1, 3, 3))
    if not solid.any():
        return None
    (box,) = ndimage.find_objects(solid.view(np.uint8))
    sides = zip(box, factors, (0, 5, 5), strict=True)
    fine = fine.cropped(
        tuple(slice(max(s.start - m, 0) * f, (s.stop + m) * f) for s, f, m in sides)
    )
    # The commonest tissue is the reference, and the shading is whatever makes that tissue uneven.
    # N4 would serve for the shading, but it takes part of a large lesion for shading too.
    logs = np.log(np.where(solid, coarse.values, np.nan))
    reference = smooth_gain(Raster(logs, coarse.to_mm), _SHADING_MM)
    flat = Raster(fine.values / spread_over(reference, fine), fine.to_mm)
    air /= float(np.median(sample(reference, _some(solid, coarse))))
    at = volume.grid.to_index(apply(flat.to_mm, np.outer(range(len(flat.values)), [1, 0, 0])))[:, 0]
    filled_in = np.isin(np.floor(at), gaps) & (np.abs(at - np.round(at)) > 0.1)
    acquired = Raster((~filled_in).astype(np.float32)[:, None, None], flat.to_mm)
    scan = NormalisedScan(flat, reference, air, acquired)
    return scan if scan.body_ml >= _SMALLEST_BODY_ML else None


def smooth_gain(logs: Raster, sigma_mm: float) -> Raster:
    """The smooth positive field that most of `exp(logs)` follows, whatever the rest does."""
    strides = np.maximum(np.round(2 * COARSE_MM / logs.spacing_mm).astype(int), 1)
    picked = logs.values[:: strides[0], :: strides[1], :: strides[2]]
    known = np.isfinite(picked)
    to_mm = logs.to_mm @ np.diag([*strides, 1.0])
    if not known.any():
        return Raster(np.ones((1, 1, 1), dtype=np.float32), to_mm)
    level = float(np.median(picked[known]))
    centred = np.where(known, picked - level, 0).astype(np.float32)
    field = np.zeros_like(centred)
    lattice = Raster(centred, to_mm)
    for tolerance in (0.4, 0.25, 0.2):
        residual = centred - field
        weights = known * np.exp(-0.5 * (residual / tolerance) ** 2)
        total, weight = (
            _blur(Raster(part, to_mm), sigma_mm) for part in (weights * residual, weights)
        )
        step = Raster(total.values / (weight.values + 0.002), total.to_mm)
        field = field + spread_over(step, lattice)
    return Raster(np.exp(field + level), to_mm)


def spread_over(field: Raster, like: Raster) -> Values:
    """A smooth field at every voxel of `like`, held constant past its edges."""
    return field.warped(like, np.eye(4), reach=np.inf)


def sample(raster: Raster, points_mm: Floats, *, order: int = 1) -> Values:
    """Interpolates a raster at points in the patient."""
    indices = np.moveaxis(apply(raster.to_index, points_mm), -1, 0)
    return np.asarray(ndimage.map_coordinates(raster.values, indices, order=order, mode="nearest"))


def window(raster: Raster | Grid, size_mm: float, *, through: bool = True) -> tuple[int, ...]:
    """An odd number of voxels along each axis that spans about `size_mm`."""
    sizes = 2 * np.round((np.divide(size_mm, raster.spacing_mm) - 1) / 2).clip(0).astype(int) + 1
    return (int(sizes[0]) if through else 1, int(sizes[1]), int(sizes[2]))


def voxel_ml(raster: Raster) -> float:
    """Returns the volume of one voxel."""
    return float(abs(np.linalg.det(raster.to_mm[:3, :3]))) / 1000


def depth_in(flags: Flags, raster: Raster) -> Values:
    """Returns how far each voxel lies inside `flags`, in mm. The raster's edges are not outside."""
    depth_mm = _DEEP_MM if flags.all() else ndimage.distance_transform_edt(flags, raster.spacing_mm)
    return np.asarray(flags * (depth_mm - raster.spacing_mm[1] / 2), np.float32)


def _blur(raster: Raster, sigma_mm: float) -> Raster:
    small = raster.coarser(_GAIN_SAMPLE_MM)
    return Raster(ndimage.gaussian_filter(small.values, sigma_mm / small.spacing_mm), small.to_mm)


def _some(flags: Flags, raster: Raster) -> Floats:
    picked = np.random.default_rng(0).choice(np.flatnonzero(flags), _BODY_POINTS)
    return apply(raster.to_mm, np.column_stack(np.unravel_index(picked, flags.shape)))


def _air_limit(values: Values) -> float:
    rim = np.concatenate([values[:, [0, -1]].ravel(), values[:, :, [0, -1]].ravel()])
    some = values.ravel()[:: max(values.size // 50_000, 1) | 1]
    limit = max(float(some.mean()), 0.0)
    for _ in range(5):
        if not (some > limit).any():
            break
        tissue = float(np.median(some[some > limit]))
        # A rim of zeros is padding, or the scanner has blanked the air.
        dark = rim[(rim > 0) & (rim < 0.6 * tissue)]
        air = float(np.median(dark)) if len(dark) > 0.1 * len(rim) else 0.0
        limit = min(max(1.8 * air, 0.25 * tissue), 0.6 * tissue)
    return limit
