"""Two registered scans side by side, and how far they may differ at each place by chance."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from pipelines.arrays import Flags, Floats, Values
from pipelines.cno.method import rule
from pipelines.cno.method.alignment import Alignment, Guess, align
from pipelines.cno.method.foci import blurred
from pipelines.cno.method.scan import (
    COARSE_MM,
    NormalisedScan,
    smooth_gain,
    spread_over,
    voxel_ml,
    window,
)
from pipelines.imaging.processing.raster import Raster, apply
from pipelines.imaging.processing.registration import BlockCorrelation

_RELATIVE_SHADING_MM = 22.0


@dataclass(frozen=True, eq=False, kw_only=True)
class Difference:
    """Two registered scans, their difference, and its noise limit.

    Pairs are (fixed, moving). The maps lie on the fixed scan's coarse raster.
    """

    scans: tuple[NormalisedScan, NormalisedScan]
    alignment: Alignment
    images: tuple[Raster, Raster]
    """Both on the fixed scan's fine raster, under the same shading."""
    covered: Flags
    depth_mm: Values
    lower: Values
    """The darker of the two smoothed images."""
    excess: Values
    """Fixed less moving, smoothed; 0 outside `covered`."""
    limit: Values
    similarity: float

    def raster(self, values: Values | Flags) -> Raster:
        return Raster(values.astype(np.float32, copy=False), self.scans[0].coarse.to_mm)

    @property
    def covered_ml(self) -> float:
        return float(self.covered.sum() * voxel_ml(self.scans[0].coarse))

    @property
    def middle_mm(self) -> Floats:
        """The centre of the overlap, on the slice that holds most of it."""
        index = int(self.covered.sum(axis=(1, 2)).argmax())
        return apply(self.scans[0].coarse.to_mm, [index, *np.argwhere(self.covered[index]).mean(0)])

    @property
    def typical_limit(self) -> float:
        return float(np.percentile(self.limit[self.covered], 30)) if self.covered.any() else np.inf


def subtract(
    fixed: NormalisedScan, moving: NormalisedScan, guess: Guess | None = None
) -> Difference:
    """Registers two scans, matches their shading and sharpness, and subtracts them."""
    alignment, coarse = align(fixed, moving, guess), fixed.coarse
    aligned = Raster(alignment.resample(moving.fine, fixed.fine), fixed.fine.to_mm)
    # A slice that was filled in counts as not covered.
    if not moving.acquired.values.all():
        aligned.values[alignment.resample(moving.acquired, fixed.fine, reach=np.inf) < 0.9] = np.nan
    aligned.values[fixed.acquired.values.ravel() == 0] = np.nan
    depth_mm = alignment.resample(Raster(moving.depth_mm, moving.coarse.to_mm), coarse)
    depth_mm = np.minimum(fixed.depth_mm, np.nan_to_num(depth_mm))
    other = aligned.coarser(COARSE_MM)
    covered = (depth_mm > 0.5) & np.isfinite(other.values)
    covered &= spread_over(alignment.strain(), coarse) < rule.HIGHEST_STRAIN
    similarity = BlockCorrelation.of(
        coarse, np.where(covered, other.values, np.float32(np.nan)), same_contrast=True
    ).similarity

    first = blurred(Raster(np.where(np.isnan(other.values), np.nan, coarse.values), coarse.to_mm))
    second = blurred(other)
    tissue = covered & (first > fixed.air) & (second > moving.air)
    logs = np.log(np.where(tissue, first, np.nan) / np.where(tissue, second, 1))
    gain = smooth_gain(Raster(logs, coarse.to_mm), _RELATIVE_SHADING_MM)
    second *= spread_over(gain, coarse)
    matched = Raster(aligned.values * spread_over(gain, aligned), aligned.to_mm)
    first, second = _equally_sharp(first, second, covered)
    excess = np.where(covered, first - second, np.float32(0))
    lower = np.nan_to_num(np.minimum(first, second))
    return Difference(
        scans=(fixed, moving),
        alignment=alignment,
        images=(fixed.fine, matched),
        covered=covered,
        depth_mm=depth_mm,
        lower=lower,
        excess=excess,
        limit=_noise_limit(Raster(excess, coarse.to_mm), lower, covered),
        similarity=similarity,
    )


def _equally_sharp(first: Values, second: Values, covered: Flags) -> tuple[Values, Values]:
    """Blur the sharper image along each axis, as thick slices and warping blur the other."""
    for axis in range(3):
        curves = [
            np.nan_to_num(ndimage.correlate1d(image, [1, -2, 1], axis, mode="nearest"))
            for image in (first, second)
        ]
        curve, gap = (curves[0] + curves[1])[covered] / 2, (second - first)[covered]
        # Weighted so that a lesion, or a vessel that changed, has little say.
        weighted = curve / (1 + (gap / (0.1 + 0.5 * np.abs(curve))) ** 2) / (0.1 + np.abs(curve))
        amount = float(np.clip(weighted @ gap / max(weighted @ curve, 1e-6), -0.3, 0.3))
        first, second = first + max(amount, 0) * curves[0], second + max(-amount, 0) * curves[1]
    return first, second


def _noise_limit(excess: Raster, lower: Values, covered: Flags) -> Values:
    """Most of the body has not changed, so the pair shows how far two scans differ by chance:
    a little everywhere, and more beside edges, where slices and registration never quite agree."""
    if covered.sum() < 100:
        return np.full(lower.shape, np.inf, dtype=np.float32)
    brightest = np.maximum(
        ndimage.maximum_filter1d(lower, 3, axis=0), ndimage.maximum_filter(lower, (1, 3, 3))
    )
    edge = brightest - lower + 0.3 * np.maximum(lower - 1, 0)
    size = np.abs(excess.values)
    stride = max(int(covered.sum()) // 30_000, 1)
    edges, sizes = edge[covered][::stride], size[covered][::stride]
    low, high = np.percentile(edges, [40, 85])
    flat = max(1.48 * float(np.median(sizes[edges <= low])), 0.005)
    slope = 1.48 * float(np.median(sizes[edges >= high] / (edges[edges >= high] + 1e-6)))
    deviation = np.hypot(flat, max(slope, 0.04) * edge)
    # Ghosts, moving organs and coil fall-off make some places noisier than the rest.
    around = window(excess, 45.0)
    surprise = ndimage.uniform_filter(np.minimum(size / deviation, 3), around)
    surprise /= ndimage.uniform_filter(covered.astype(np.float32), around).clip(0.05)
    chance = rule.NOISE_DEVIATIONS * deviation * np.maximum(surprise / 0.8, 1)
    least = np.maximum(rule.MIN_CHANGE, rule.MIN_RELATIVE_CHANGE * lower)
    return np.asarray(np.maximum(chance, least), dtype=np.float32)
