"""Grows a mark by a random walk with soft seeds and an ellipsoid as a prior.

Most sarcomas are as grey as the muscle around them, so the walk leans on the thin lines of fat
that border them and falls back on the ellipsoid where there are none. Where the lesion's signal or
texture does set it apart, that takes over. Lengths are in units of the mark's length.
"""

from functools import cache

import numpy as np
from scipy import ndimage, special

from pipelines.arrays import Flags, Indices, Values
from pipelines.compiled import kernel
from pipelines.regions.growing.lattice import COARSE, DEPTHS, MARK_ENDS, MARKED_DEPTH
from pipelines.regions.growing.view import GrownRegion, View

_Z, _Y, _X = (axis.astype(np.float32) for axis in np.ix_(DEPTHS, COARSE, COARSE))
# Half-axes across the slices, across the mark and along it.
_SURELY_INSIDE = (0.25, 0.22, 0.47)
_USUAL = (0.7, 0.4, 0.5)
_AT_MOST = (1.45, 0.72, 0.72)

# Chosen on 12 of the 18 public sarcomas.
_PRIOR_PULL = 0.004
_UNLIKE_PULL = 0.3
_LIKE_PULL = 0.1
_EDGE_IN_NOISE = 1.5
_ACROSS_SLICES = 3
_TELLING_LOG_ODDS = 2.5


def walk(view: View, image: Values) -> GrownRegion:
    """Segments the lesion in a view's image by a random walk from its mark."""
    reach = _reach(_USUAL)
    signal = _signal(image, reach)
    if (island := _island(signal)) is not None:
        widened = _to_half_contrast(signal, island)
        if (wider := _island(widened)) is not None:
            signal, island = widened, wider
    texture = ndimage.uniform_filter(np.abs(signal - ndimage.uniform_filter(signal, (1, 5, 5))), 3)
    bins = np.clip(signal * 3 + 8, 0, 15).astype(np.intp) * 8 + _octile(texture, reach < 1.5)
    across, down, along = (_links(signal, axis) for axis in range(3))
    across *= _ACROSS_SLICES
    unlike = _unlike(signal)
    seeds = 0.5 * np.clip(1 - _reach(_SURELY_INSIDE), 0, 1) * (1 - unlike)
    beyond = (_reach(_AT_MOST) > 1).astype(np.float32)
    area = view.area()
    seeds[MARKED_DEPTH] += 0.1 * (area > 0) * (1 - unlike[MARKED_DEPTH])
    if island is not None:
        reach = _refitted(island, reach)
        seeds = np.maximum(seeds * island, np.float32(_LIKE_PULL) * island)
    else:
        beyond[MARKED_DEPTH] += 0.3 * (area < 0)
    inside = special.expit(5 * (1 - reach))
    for _ in range(2):
        odds = _log_odds(bins, inside, reach)
        around = (reach > 1.2) & (reach < 1.6)
        apart = min(_share(odds > 1, reach < 0.8), _share(odds < -1, around))
        # The odds count only if they tell the lesion from its surroundings.
        # Where signal shows no border at all, texture is all there is, and less will do.
        enough = 0.88 if _share(unlike > 0.5, around) > 0.1 else 0.55
        odds *= np.clip((apart - enough) / 0.08, 0, 1)
        like, odd = (np.clip(sign * odds - _TELLING_LOG_ODDS, 0, 1) for sign in (1, -1))
        prior = special.expit(5 * (1 - reach))
        toward = seeds + _PRIOR_PULL * prior**2 + _LIKE_PULL * like
        away = beyond + _PRIOR_PULL * (1 - prior) ** 2
        away += _UNLIKE_PULL * np.maximum(unlike, odd) * np.clip(reach - 0.5, 0, 1)
        _relax(inside, across, down, along, toward.astype(np.float32), away)
        reach = _refitted(inside > 0.4, reach)
    # The walk stops at the first change of signal. The mark's ends show where its author stops.
    blur, lowest = (1.5, 0.18) if island is None else (0.9, 0.42)
    inside = ndimage.gaussian_filter(inside, blur)
    cut = np.clip(max(inside[MARKED_DEPTH][end].mean() for end in MARK_ENDS), lowest, 0.42)
    return GrownRegion(
        np.interp(inside, [0, cut, 1], [0, 0.5, 1]).astype(np.float32),
        walked=(inside[MARKED_DEPTH] > cut) & view.in_image[MARKED_DEPTH],
        stands_out=apart > 0.2,
        clear_cut=island is not None or apart > 0.95,
    )


def _signal(image: Values, reach: Values) -> Values:
    """How far each voxel is from the lesion's usual value: 1 is about as far as its own stray."""

    def statistics(core: Flags) -> tuple[float, float]:
        usual = np.median(image[core])
        contrast = np.abs(image[reach < 1.5] - usual).mean()
        return float(usual), float(3 * np.median(np.abs(image[core] - usual)) + 0.08 * contrast)

    usual, stray = statistics((reach < 0.7) & (np.abs(_Z) < 0.15))
    on_line, line_stray = statistics(_reach((0.03, 0.07, 0.42)) < 1)
    if abs(usual - on_line) > line_stray or stray > 3 * line_stray:  # The lesion is thin.
        usual, stray = on_line, line_stray
    return np.asarray(np.arcsinh((image - usual) / (stray + 1e-6)))


def _unlike(signal: Values) -> Values:
    return np.asarray(np.clip(np.abs(signal) - 1, 0, 1))


def _island(signal: Values) -> Flags | None:
    """The tissue at the mark, if its signal alone parts it from nearly all that surrounds it."""
    parts, _ = ndimage.label(ndimage.uniform_filter(_unlike(signal), 3) < 0.35)
    counts = np.bincount(parts[_reach((0.03, 0.1, 0.45)) < 1], minlength=2)[1:]
    if not counts.any():
        return None
    island = np.asarray(parts == counts.argmax() + 1)
    if _share(island, _reach(_AT_MOST) > 1) > 0.04:
        return None
    # A band that runs on both ways is kept, to be reported as a leak. One way is a mere bridge.
    is_band = island[MARKED_DEPTH, 0].any() and island[MARKED_DEPTH, -1].any()
    return island if is_band or not (island & (np.hypot(_Y, _X) > 0.75)).any() else None


def _to_half_contrast(signal: Values, island: Flags) -> Values:
    """Widen the signal's unit, so that a clear border lies halfway through its partial volume."""
    rim = ndimage.maximum_filter(island, 7) & ~ndimage.maximum_filter(island, 5)
    offset = np.sinh(signal)
    contrast = float(np.median(np.abs(offset[rim]))) if rim.any() else 0
    return np.asarray(np.arcsinh(offset / max(contrast / 3.6, 1)))


def _share(chosen: Flags, among: Flags) -> float:
    return int(np.count_nonzero(chosen & among)) / max(int(np.count_nonzero(among)), 1)


@cache
def _reach(half_axes: tuple[float, float, float]) -> Values:
    """1 on an ellipsoid about the mark."""
    return np.sqrt(
        sum((axis / half) ** 2 for axis, half in zip((_Z, _Y, _X), half_axes, strict=True))
    )


def _refitted(found: Flags, reach: Values) -> Values:
    """`_reach` for the ellipsoid with the moments of what was found, a little enlarged."""
    indices = np.nonzero(found)
    if min(len(np.unique(along)) for along in indices) < 3:
        return reach
    points = np.stack([DEPTHS[indices[0]], COARSE[indices[1]], COARSE[indices[2]]])
    whiten = np.linalg.inv(np.linalg.cholesky(5 * 1.08**2 * np.cov(points) + 1e-4 * np.eye(3)))
    z, y, x = (axis - float(mean) for axis, mean in zip((_Z, _Y, _X), points.mean(1), strict=True))
    return np.asarray(np.sqrt(sum((a * z + b * y + c * x) ** 2 for a, b, c in whiten.tolist())))


def _links(signal: Values, axis: int) -> Values:
    """How freely the walk steps to the next voxel: less the more the step exceeds the noise."""
    steps = np.abs(np.diff(signal, axis=axis))
    middle = tuple(slice(3 * size // 8, 5 * size // 8) for size in steps.shape)
    steps /= _EDGE_IN_NOISE * (np.median(steps[middle]) + 0.02)
    return np.asarray(1 / (1 + steps**2) ** 2 + 1e-3, np.float32)


def _octile(values: Values, among: Flags) -> Indices:
    return np.searchsorted(np.quantile(values[among][::7], np.arange(1, 8) / 8), values)


def _log_odds(bins: Indices, inside: Values, reach: Values) -> Values:
    """How much commoner each voxel's signal and texture are in the lesion than around it."""
    near, far = (
        ndimage.gaussian_filter(np.bincount(bins[part], minlength=128).reshape(16, 8) * 1.0, 0.5)
        for part in (inside > 0.7, (inside < 0.2) & (reach < 1.6))
    )
    ratio = (near / (near.sum() + 1) + 2e-4) / (far / (far.sum() + 1) + 2e-4)
    return np.asarray(ndimage.uniform_filter(np.log(ratio).astype(np.float32).ravel()[bins], 3))


@kernel
def _relax(
    inside: Values, across: Values, down: Values, along: Values, toward: Values, away: Values
) -> None:
    """Over-relaxed Gauss-Seidel sweeps of the walk's linear system. The outer voxels stay."""
    depths, rows, columns = inside.shape
    for _ in range(30):
        for k in range(1, depths - 1):
            for j in range(1, rows - 1):
                for i in range(1, columns - 1):
                    a, b = across[k - 1, j, i], across[k, j, i]
                    c, d = down[k, j - 1, i], down[k, j, i]
                    e, f = along[k, j, i - 1], along[k, j, i]
                    pull = a * inside[k - 1, j, i] + b * inside[k + 1, j, i] + toward[k, j, i]
                    pull += c * inside[k, j - 1, i] + d * inside[k, j + 1, i]
                    pull += e * inside[k, j, i - 1] + f * inside[k, j, i + 1]
                    total = a + b + c + d + e + f + toward[k, j, i] + away[k, j, i]
                    inside[k, j, i] += np.float32(1.6) * (pull / total - inside[k, j, i])
