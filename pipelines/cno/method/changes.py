"""Where two registered scans differ by more than chance, and which of those places are lesions.

Nothing here knows which scan came first, so swapping the visits can only flip the answer.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import chain

import numpy as np
from scipy import ndimage

from pipelines.arrays import Floats, Values
from pipelines.cno.method import rule
from pipelines.cno.method.difference import Difference
from pipelines.cno.method.foci import Patch, box_around, grow, is_compact, is_ridge, seems_in_bone
from pipelines.cno.method.scan import sample, window
from pipelines.imaging.processing.raster import Raster, apply

_SUPPRESSION_REACH_MM = 45.0
_FAT_MM = 12.0
_FOCAL_MM = 24.0
_DISC_MM = 10.0
_PLAIN_SIGNAL = 1.25
_MOTION_SHARE = 0.04


class Mimic(StrEnum):
    """Why a difference was not taken for a lesion."""

    SUPPRESSION = "fat suppression or coil signal"
    SUPERFICIAL = "at the skin"
    THIN = "thin, like a vessel, joint fluid or a growth plate"
    DISPLACED = "displaced or part of a wider change"
    MOTION = "among moving organs or ghosts"
    FAINT = "no brighter than muscle"


@dataclass(frozen=True, eq=False)
class ChangedPatch:
    """A lesion's place in the fixed scan."""

    patch: Patch
    brighter: frozenset[int] | None
    """Which scans, 0 or 1, have more signal here than chance allows; None if not covered twice."""


@dataclass(frozen=True, eq=False)
class Changes:
    """The lesions in a pair of scans, and the differences that were not taken for lesions."""

    sites: tuple[ChangedPatch, ...]
    mimics: tuple[tuple[Mimic, Floats], ...]


def find_changes(pair: Difference, known: Sequence[Patch]) -> Changes:
    """Judge the `known` lesions, and add every other place that changed as a lesion does."""
    failures = [_suppression_failure(pair, bright) for bright in (0, 1)]
    changed: list[ChangedPatch] = []
    mimics: list[tuple[Mimic, Floats]] = []
    for bright in (0, 1):
        for found, at_mm in _gains(pair, bright, failures[bright]):
            if isinstance(found, Mimic):
                mimics.append((found, at_mm))
            else:
                changed.append(ChangedPatch(found, frozenset({bright})))
    groups: list[list[ChangedPatch]] = []
    for site in (*changed, *(ChangedPatch(patch, frozenset()) for patch in known)):
        joined = [group for group in groups if any(site.patch.touches(s.patch) for s in group)]
        groups = [*(g for g in groups if g not in joined), [site, *chain.from_iterable(joined)]]
    sites = []
    for group in groups:
        patch = _union([site.patch for site in group], pair.images[0])
        if patch is None:
            continue
        gains: frozenset[int] | None = frozenset().union(*(site.brighter or () for site in group))
        if not gains and (gains := judge(pair, patch)):
            (bright,) = gains
            if _is_unsuppressed(pair, bright, patch, failures[bright]) or _is_motion_artefact(
                pair, patch
            ):
                gains = None
        sites.append(ChangedPatch(patch, gains))
    return Changes(tuple(sites), tuple(mimics))


def _union(patches: Sequence[Patch], raster: Raster) -> Patch | None:
    crop = raster.cropped(box_around(raster, np.concatenate([one.points_mm for one in patches]), 0))
    painted = np.zeros(crop.values.shape, dtype=bool)
    for patch in patches if painted.size else ():
        box, flags = patch.on(crop)
        painted[box] |= flags
    return Patch.of(painted, crop.to_mm) if painted.any() else None


def judge(pair: Difference, patch: Patch) -> frozenset[int] | None:
    """Compare a lesion's whole signal, which partial volume and small shifts leave unchanged."""
    covered = sample(pair.raster(pair.covered), patch.points_mm, order=0) > 0
    if covered.mean() < 0.7:
        return None
    balance = _balance(pair, patch)
    if balance is None:
        return None
    allowed = _allowed_share(pair, patch, balance)
    chance = 0.5 * float(np.median(sample(pair.raster(pair.limit), patch.points_mm)))
    least = max(allowed * balance.contrast, min(chance, 2 * allowed * balance.contrast), 0.25)
    if min(abs(balance.net), abs(balance.own)) < least or balance.net * balance.own < 0:
        return frozenset()
    return frozenset({0 if balance.net > 0 else 1})


@dataclass(frozen=True)
class _Balance:
    """Signals summed over a patch, per voxel of it. Differences are fixed less moving."""

    own: float
    net: float
    """With its rim added, and the gain of its surroundings taken out."""
    contrast: float
    signal: float
    uncovered: float


def _allowed_share(pair: Difference, patch: Patch, balance: _Balance) -> float:
    """A slice gap can hide part of a small lesion, and a stack's end cuts it anywhere."""
    sampling = float(pair.images[0].spacing_mm[0] / patch.extents_mm[0])
    return rule.MIN_LESION_CHANGE * (1 + sampling + 2 * balance.uncovered)


def _balance(pair: Difference, patch: Patch) -> _Balance | None:
    fine = pair.images[0]
    box, flags = patch.on(fine, 10.0)
    first, second = (image.values[box] for image in pair.images)
    known = np.isfinite(second)
    size = window(fine, 8.0)
    near = ndimage.maximum_filter(flags, (max(size[0], 3), *size[1:]))
    ring = ndimage.maximum_filter(flags, window(fine, 20.0, through=False)) & ~near & known
    inside = flags & known
    # On the last slice of either scan, a structure may only have moved out of view.
    flanked = ndimage.minimum_filter1d(known, 3, axis=0, mode="constant")
    if (flags & flanked).sum() <= 0.15 * flags.sum() or not ring.any():
        return None
    gain = float(np.median(first[ring].clip(0.05) / second[ring].clip(0.05)))
    excess = first / np.sqrt(gain) - second * np.sqrt(gain)
    signal = max(float(first[inside].mean()), float(second[inside].mean()))
    return _Balance(
        own=float(excess[inside].mean()),
        net=float(excess[near & known].sum() / inside.sum()),
        contrast=max(signal - float(np.median((first + second)[ring])) / 2, 0.3 * signal),
        signal=signal,
        uncovered=float(1 - known[near].mean()),
    )


def _gains(
    pair: Difference, bright: int, failure: Values
) -> Iterator[tuple[Patch | Mimic, Floats]]:
    """Each place where scan `bright` has more signal than chance allows."""
    sign = 1 - 2 * bright
    excess = sign * pair.excess
    over = excess > pair.limit
    if not over.any():
        return
    peaks = over & (excess == ndimage.maximum_filter(excess * over, 3))
    order = np.argsort(-excess[peaks] / pair.limit[peaks])
    seeds_mm = apply(pair.scans[0].coarse.to_mm, np.argwhere(peaks)[order])
    gained = Raster(sign * (pair.images[0].values - pair.images[1].values), pair.images[0].to_mm)
    compact = is_compact(gained, seeds_mm, 0.0) | is_compact(pair.images[bright], seeds_mm, 0.8)
    ridge = is_ridge(pair.raster(excess), seeds_mm, 0.0)
    ridge &= is_ridge(pair.raster(pair.lower + excess.clip(0)), seeds_mm, 0.8)
    done = np.zeros(len(seeds_mm), dtype=bool)
    for mimic, explains in (
        (Mimic.SUPPRESSION, ((excess < failure) & (pair.depth_mm < _FAT_MM))[peaks][order]),
        (Mimic.SUPERFICIAL, pair.depth_mm[peaks][order] < rule.MIN_DEPTH_MM),
        (Mimic.THIN, ridge | ~compact),
    ):
        yield from ((mimic, seed_mm) for seed_mm in seeds_mm[explains & ~done])
        done |= explains
    seeds_mm = seeds_mm[~done]
    while len(seeds_mm):
        seed_mm, seeds_mm = seeds_mm[0], seeds_mm[1:]
        if patch := grow(gained, seed_mm, background=0.0):
            seeds_mm = seeds_mm[~patch.contains(seeds_mm)]
        found = _explain(pair, bright, patch, seed_mm)
        if isinstance(found, Patch) and _is_unsuppressed(pair, bright, found, failure):
            found = Mimic.SUPPRESSION
        yield found, seed_mm


def _is_unsuppressed(pair: Difference, bright: int, patch: Patch, failure: Values) -> bool:
    """Suppression fails over centimetres, so a small focus on its own is a lesion even there."""
    gained = (1 - 2 * bright) * sample(pair.raster(pair.excess), patch.points_mm)
    if gained.mean() > sample(pair.raster(failure), patch.points_mm).mean():
        return False
    depth_mm = np.median(sample(pair.raster(pair.depth_mm), patch.points_mm))
    return bool(max(patch.extents_mm[2], patch.span_mm) > _FOCAL_MM or depth_mm < _FAT_MM)


def _explain(pair: Difference, bright: int, patch: Patch | None, seed_mm: Floats) -> Patch | Mimic:
    if patch is None or not patch.is_lesion_shaped or not _stands_alone(pair, patch):
        # A thin gain is a lesion's growth or a piece of a vessel: all that is bright here tells.
        had_signal = sample(pair.raster(pair.lower), seed_mm[None])[0] > rule.MIN_SIGNAL
        compact = patch is not None and patch.extents_mm[2] < _FOCAL_MM
        host = grow(pair.images[bright], seed_mm) if had_signal or compact else None
        if host is None or not host.is_lesion_shaped or judge(pair, host) != frozenset({bright}):
            return Mimic.THIN
        patch = host
    if patch.is_slender and patch.thickness_mm < rule.WIDEST_VESSEL_MM:
        other = patch if bright else patch.moved(pair.alignment.around(patch.centre_mm))
        if not seems_in_bone(pair.scans[1 - bright], other):
            return Mimic.THIN
    balance, sign = _balance(pair, patch), 1 - 2 * bright
    if balance is None or sign * balance.own < rule.MIN_CHANGE:
        return Mimic.DISPLACED
    allowed = _allowed_share(pair, patch, balance) * (balance.signal + balance.contrast) / 2
    if sign * balance.net < max(sign * balance.own / 2, min(allowed, 0.6 * balance.signal)):
        return Mimic.DISPLACED
    if balance.signal < rule.MIN_SIGNAL:
        return Mimic.FAINT
    if np.median(sample(pair.raster(pair.depth_mm), patch.points_mm)) < rule.MIN_DEPTH_MM:
        return Mimic.SUPERFICIAL
    return Mimic.MOTION if _is_motion_artefact(pair, patch) else patch


def _stands_alone(pair: Difference, patch: Patch) -> bool:
    """Whether a gain's own shape shows that it is no piece of a vessel or of joint fluid."""
    width_mm, length_mm = patch.extents_mm[1], max(patch.extents_mm[2], patch.span_mm)
    thickness_mm = patch.thickness_mm
    if sample(pair.raster(pair.lower), patch.points_mm).mean() > _PLAIN_SIGNAL:
        # Something bright was here already, and slices cut it differently each time.
        compact = thickness_mm >= 8.5 and length_mm < 2.3 * thickness_mm
        return bool(compact or thickness_mm >= rule.WIDEST_VESSEL_MM)
    # A small lesion may fill only one thick slice.
    is_round = width_mm >= _DISC_MM and length_mm < 1.6 * width_mm
    return bool(thickness_mm >= rule.SLENDER_MM or is_round)


def _is_motion_artefact(pair: Difference, patch: Patch) -> bool:
    """Bone lies still. Bowel and ghosts gain and lose signal all around; a bladder is too big."""
    box, own = patch.on(pair.scans[0].coarse, 20.0)
    around = pair.covered[box] & ~ndimage.maximum_filter(own, 3)
    excess = (pair.excess[box] / pair.limit[box])[around]
    both_ways = min((excess > 0.6).sum(), (excess < -0.6).sum()) > _MOTION_SHARE * len(excess)
    return bool(both_ways or patch.volume_ml > rule.LARGEST_VOLUME_ML)


def _suppression_failure(pair: Difference, bright: int) -> Values:
    """How much signal failed fat suppression can explain at each place.

    Where it fails, a sheet of fat under the skin lights up, and the fatty marrow near it does too.
    """
    excess = (1 - 2 * bright) * pair.excess
    lattice = pair.raster(excess)
    skin_mm = pair.scans[0].skin_mm
    if bright:
        moving = pair.scans[1]
        skin_mm = pair.alignment.resample(Raster(moving.skin_mm, moving.coarse.to_mm), lattice)
    fat = (excess > np.maximum(0.5, 0.6 * pair.lower)) & (skin_mm < 9)
    sheet = fat & (ndimage.uniform_filter(fat.astype(np.float32), window(lattice, 30.0)) > 0.16)
    if not (sheet & (excess > pair.limit)).any():
        return np.zeros_like(excess)
    reach = window(lattice, 2 * _SUPPRESSION_REACH_MM)
    return np.asarray(1.6 * ndimage.maximum_filter(np.where(sheet, excess, 0), reach))
