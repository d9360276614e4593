"""Two registered scans side by side, and how far they may differ at each place by chance."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from pipelines.arrays import Flags, Floats, Values
from pipelines.cno.method import rule
from pipelines.cno.method.alignment import Alignment, Guess, align
from pipelines.cno.method.patch import Patch
from pipelines.cno.method.scan import COARSE_MM, NormalisedScan, smooth_gain, spread_over, voxel_ml
from pipelines.imaging.processing.raster import Raster, apply
from pipelines.imaging.processing.registration import BlockCorrelation

Index = tuple[NDArray[np.intp], ...]

_RELATIVE_SHADING_MM = 22.0
_BLUR_MM = 1.4
_SAMPLES = 40_000


@dataclass(frozen=True, eq=False, kw_only=True)
class Difference:
    """Two registered scans, their difference, and its noise.

    Pairs are (fixed, moving). The maps lie on the fixed scan's fine raster.
    """

    scans: tuple[NormalisedScan, NormalisedScan]
    alignment: Alignment
    images: tuple[Raster, Raster]
    """Both under the same shading."""
    gain: Raster
    """What the moving scan was multiplied by to that end."""
    covered: Flags
    depth_mm: Values
    lower: Values
    """The darker of the two smoothed images."""
    excess: Values
    """Fixed less moving, smoothed; 0 outside `covered`."""
    deviation: Values
    """The standard deviation of `excess` where nothing changed."""
    typical_deviation: float
    """The same, away from edges."""
    similarity: float

    def raster(self, values: Values | Flags) -> Raster:
        return Raster(values.astype(np.float32, copy=False), self.images[0].to_mm)

    def covers(self, points_mm: Floats) -> Flags:
        """Which points of the fixed scan both scans show."""
        return Patch(self.covered, self.images[0].to_mm).contains(points_mm)

    @property
    def covered_ml(self) -> float:
        return float(self.covered.sum() * voxel_ml(self.images[0]))

    @property
    def middle_mm(self) -> Floats:
        """The centre of the overlap, on the slice that holds most of it."""
        index = int(self.covered.sum(axis=(1, 2)).argmax())
        return apply(self.images[0].to_mm, [index, *np.argwhere(self.covered[index]).mean(0)])


def subtract(
    fixed: NormalisedScan, moving: NormalisedScan, guess: Guess | None = None
) -> Difference:
    """Registers two scans, matches their shading and sharpness, and subtracts them."""
    alignment, fine, coarse = align(fixed, moving, guess), fixed.fine, fixed.coarse
    aligned = Raster(alignment.resample(moving.fine, fine), fine.to_mm)
    # A slice that was filled in counts as not covered.
    if not moving.acquired.values.all():
        aligned.values[alignment.resample(moving.acquired, fine, reach=np.inf) < 0.9] = np.nan
    aligned.values[fixed.acquired.values.ravel() == 0] = np.nan
    depth_mm = alignment.resample(Raster(moving.depth_mm, moving.coarse.to_mm), coarse)
    depth_mm = np.minimum(fixed.depth_mm, np.nan_to_num(depth_mm))
    other = aligned.coarser(COARSE_MM).values
    both = (depth_mm > 0.5) & np.isfinite(other)
    both &= spread_over(alignment.strain(), coarse) < rule.HIGHEST_STRAIN
    other = np.where(both, other, np.float32(np.nan))
    tissue = (coarse.values > fixed.air) & (other > moving.air)
    logs = np.log(np.where(tissue, coarse.values, np.nan) / np.where(tissue, other, 1))
    gain = smooth_gain(Raster(logs, coarse.to_mm), _RELATIVE_SHADING_MM)
    matched = Raster(aligned.values * spread_over(gain, fine), fine.to_mm)

    covered = spread_over(Raster(both.astype(np.float32), coarse.to_mm), fine) > 0.5
    covered &= np.isfinite(matched.values)
    flat = np.flatnonzero(covered)
    some = np.unravel_index(flat[:: max(len(flat) // _SAMPLES, 1)], covered.shape)
    # Where only one scan reaches, both take its values, so that blurring makes no difference there.
    filled = np.where(covered, matched.values, fine.values)
    sigmas = (0, *(_BLUR_MM / fine.spacing_mm[1:]))
    first, second = (
        ndimage.gaussian_filter(one, sigmas, truncate=2.5) for one in (fine.values, filled)
    )
    first, second = _equally_sharp(first, second, some)
    excess, lower = np.where(covered, first - second, np.float32(0)), np.minimum(first, second)
    deviation, typical = _noise(excess, lower, some)
    return Difference(
        scans=(fixed, moving),
        alignment=alignment,
        images=(fine, matched),
        gain=gain,
        covered=covered,
        depth_mm=spread_over(Raster(depth_mm, coarse.to_mm), fine),
        lower=lower,
        excess=excess,
        deviation=deviation,
        typical_deviation=typical,
        similarity=BlockCorrelation.of(coarse, other, same_contrast=True).similarity,
    )


def _equally_sharp(first: Values, second: Values, some: Index) -> tuple[Values, Values]:
    """Blur the sharper image along each axis, as thick slices and warping blur the other."""
    for axis in range(3):
        curves = [
            np.nan_to_num(ndimage.correlate1d(image, [1, -2, 1], axis, mode="nearest"), copy=False)
            for image in (first, second)
        ]
        curve, gap = (curves[0][some] + curves[1][some]) / 2, second[some] - first[some]
        # Weighted so that a lesion, or a vessel that changed, has little say.
        weighted = curve / (1 + (gap / (0.1 + 0.5 * np.abs(curve))) ** 2) / (0.1 + np.abs(curve))
        amount = float(np.clip(weighted @ gap / max(weighted @ curve, 1e-6), -0.3, 0.3))
        first, second = first + max(amount, 0) * curves[0], second + max(-amount, 0) * curves[1]
    return first, second


def _noise(excess: Values, lower: Values, some: Index) -> tuple[Values, float]:
    """Most of the body has not changed, so the pair shows how far two scans differ by chance:
    a little everywhere, and more beside edges, where slices and registration never quite agree."""
    if len(some[0]) < 100:
        return np.full(lower.shape, np.inf, dtype=np.float32), np.inf
    brightest = np.maximum(
        ndimage.maximum_filter1d(lower, 3, axis=0), ndimage.maximum_filter(lower, (1, 3, 3))
    )
    edge = brightest - lower + 0.3 * np.maximum(lower - 1, 0)
    edges, sizes = edge[some], np.abs(excess[some])
    low, high = np.percentile(edges, [40, 85])
    flat = max(1.48 * float(np.median(sizes[edges <= low])), 0.01)
    slope = 1.48 * float(np.median(sizes[edges >= high] / (edges[edges >= high] + 1e-6)))
    return np.hypot(np.float32(flat), max(slope, 0.04) * edge), flat
