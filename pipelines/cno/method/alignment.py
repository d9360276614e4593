"""Registration of two visits of one station: a search, a pose for each limb, then a stiff warp."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from pipelines.arrays import Flags, Floats, Labels, Values
from pipelines.cno.method.scan import NormalisedScan, depth_in, sample, voxel_ml
from pipelines.imaging.processing.raster import (
    DisplacementField,
    Raster,
    apply,
    binning,
    translation,
)
from pipelines.imaging.processing.registration import BlockCorrelation, block_size, refine

Guess = Callable[[Floats], Floats]

SEARCH_MM = 10.0
_POSE_MM = 6.5
_LIMB_REACH_MM = 50.0
_SMALLEST_LIMB_ML = 80.0
_LIMB_GAP_MM = 55.0
_TWO_LIMBS_SD_MM = 40.0
_MAX_CORES = 30
_MIN_LIMB_BLOCKS = 6
_MIN_LIMB_SIMILARITY = 0.3
_MIN_OVERLAP = 0.3
_WARP_STEPS = 3


@dataclass(frozen=True, eq=False)
class Alignment:
    """Takes a point of the fixed scan to the same anatomy in the moving one."""

    transform: Floats
    shifts: DisplacementField
    nodes_to_mm: Floats

    def __call__(self, points_mm: Floats) -> Floats:
        return apply(self.transform, points_mm) + _at(self.shifts.mm, self.nodes_to_mm, points_mm)

    def inverse(self, points_mm: Floats) -> Floats:
        back = np.asarray(np.linalg.inv(self.transform))
        found = apply(back, points_mm)
        for _ in range(5):
            found = apply(back, points_mm - _at(self.shifts.mm, self.nodes_to_mm, found))
        return found

    def around(self, at_mm: Floats) -> Floats:
        """The affine transform that it comes to near a point."""
        steps_mm, linear = 10 * np.eye(3), np.eye(4)
        linear[:3, :3] = (self(at_mm + steps_mm) - self(at_mm - steps_mm)).T / 20
        return translation(self(at_mm)) @ linear @ translation(-at_mm)

    def strain(self) -> Raster:
        """How much the shifts stretch the anatomy. Between limbs that slide it tears."""
        edges_mm = np.linalg.norm(self.nodes_to_mm[:3, :3], axis=0)
        slopes = [
            np.linalg.norm(np.gradient(self.shifts.mm, axis=axis), axis=-1) / edges_mm[axis]
            for axis in range(3)
            if self.shifts.mm.shape[axis] > 1
        ]
        steepest = np.max([np.zeros(self.shifts.mm.shape[:3]), *slopes], axis=0)
        return Raster(steepest.astype(np.float32), self.nodes_to_mm)

    def resample(self, moving: Raster, like: Raster, *, reach: float = 0.3) -> Values:
        """`moving` on `like`, a raster of the fixed scan."""
        edges_mm = np.linalg.norm(self.nodes_to_mm[:3, :3], axis=0)
        block = np.maximum(np.round(edges_mm / like.spacing_mm).astype(np.int64), 1)
        centres_mm = _block_centres_mm(like, block)
        shifts = DisplacementField(_at(self.shifts.mm, self.nodes_to_mm, centres_mm), block)
        return moving.warped(like, self.transform, shifts, reach=reach)


def search(
    fixed: Raster, moving: Raster, *, most: int = 3, reach_mm: float | None = None
) -> list[tuple[float, Floats]]:
    """The best translations and their scores, best first. With no reach, of any length."""
    fixed, moving = _edges(fixed), _edges(moving)
    corners = np.array(list(np.ndindex(2, 2, 2))) * (np.array(moving.values.shape) - 1)
    extent = apply(fixed.to_index @ moving.to_mm, corners)
    low = extent.min(axis=0)
    shape = np.round(extent.max(axis=0) - low).astype(int) + 1
    lattice = Raster(np.empty(shape, dtype=np.float32), fixed.to_mm @ translation(low))
    first, second = fixed.values, moving.warped(lattice, np.eye(4))
    size = [fft.next_fast_len(int(n), real=True) for n in shape + first.shape - 1]

    def spectra(values: Values) -> list[Floats]:
        known, filled = np.isfinite(values).astype(np.float32), np.nan_to_num(values)
        return [fft.rfftn(part, size) for part in (filled, filled**2, known)]

    ours, theirs = spectra(first), spectra(second)
    product, our_energy, their_energy = (
        fft.irfftn(np.conj(ours[i]) * theirs[j], size) for i, j in ((0, 0), (1, 2), (2, 1))
    )
    totals = float(np.nansum(first**2)) + 1e-6, float(np.nansum(second**2)) + 1e-6
    overlap = np.maximum(our_energy / totals[0], their_energy / totals[1]).clip(0, 1)
    energy = np.sqrt(our_energy.clip(0.05 * totals[0]) * their_energy.clip(0.05 * totals[1]))
    # One leg fits the other well, so a free search must prefer the larger overlap.
    preference = overlap ** (0.75 if reach_mm is None else 0.25)
    scores = np.where(overlap > _MIN_OVERLAP, product / energy * preference, -1)
    lags = [
        np.where(np.arange(n) < ahead, np.arange(n), np.arange(n) - n) + start
        for n, ahead, start in zip(size, shape, low, strict=True)
    ]
    if reach_mm is not None:
        squares = [(lag * mm) ** 2 for lag, mm in zip(lags, fixed.spacing_mm, strict=True)]
        scores[sum(np.ix_(*squares)) > reach_mm**2] = -1
    found = []
    for _ in range(most):
        peak = np.unravel_index(scores.argmax(), size)
        lag = [axis[at] for axis, at in zip(lags, peak, strict=True)]
        found.append((float(scores[peak]), translation(fixed.to_mm[:3, :3] @ lag)))
        around = (np.arange(at - 1, at + 2) % n for at, n in zip(peak, size, strict=True))
        scores[np.ix_(*around)] = -1
    return found


def align(fixed: NormalisedScan, moving: NormalisedScan, guess: Guess | None = None) -> Alignment:
    """Registers two scans. Without a guess, as from a neighbouring station, it searches for one."""
    target, source = fixed.coarse.coarser(_POSE_MM), moving.coarse.coarser(_POSE_MM)
    limbs = _limbs(fixed, target)
    if guess is None:
        starts = _abreast(_likely(target, source), fixed, moving)
        whole = _pose(target, source, starts, scale=limbs.max() == 1)
    else:
        whole = _fit(guess, target, source, np.ones(target.values.shape, dtype=bool))
    block = block_size(fixed.coarse)
    centres_mm = _block_centres_mm(fixed.coarse, block)
    shifts_mm = np.zeros_like(centres_mm)
    if limbs.max() > 1 or guess:
        owners = sample(Raster(limbs, target.to_mm), centres_mm, order=0)
        for number in range(1, int(limbs.max()) + 1):
            pose = _limb_pose(target, limbs == number, source, whole, guess)
            own_mm = centres_mm[owners == number]
            shifts_mm[owners == number] = apply(pose, own_mm) - apply(whole, own_mm)
    alignment = Alignment(
        whole, DisplacementField(shifts_mm, block), fixed.coarse.to_mm @ binning(block)
    )
    for like, other in ((target, source), (fixed.coarse, moving.coarse)):
        alignment = _warp(alignment, like, other, centres_mm)
    return alignment


def _likely(fixed: Raster, moving: Raster, reach_mm: float | None = None) -> list[Floats]:
    found = search(fixed, moving, reach_mm=reach_mm)
    return [start for score, start in found if score >= found[0][0] - 0.3 * abs(found[0][0])]


def _abreast(starts: list[Floats], fixed: NormalisedScan, moving: NormalisedScan) -> list[Floats]:
    """One leg fits the other as well as itself, so where both scans hold both, match middles."""
    ours, theirs = (scan.tissue_mm[:, :2] for scan in (fixed, moving))
    narrow_mm, wide_mm = sorted((ours[:, 0].std(), theirs[:, 0].std()))
    if narrow_mm < max(_TWO_LIMBS_SD_MM, 0.7 * wide_mm):
        return starts
    across_mm = theirs.mean(axis=0) - ours.mean(axis=0)
    return [
        start
        if abs(start[0, 3] - across_mm[0]) < _LIMB_GAP_MM
        else translation([*across_mm, start[2, 3]])
        for start in starts
    ]


def _pose(fixed: Raster, moving: Raster, starts: Sequence[Floats], *, scale: bool) -> Floats:
    """Vertebrae and limbs repeat, so several starts are followed and the best is kept."""
    wide = fixed.coarser(2 * _POSE_MM), moving.coarser(2 * _POSE_MM)
    poses = [*starts, refine(*wide, starts[0], same_contrast=True, steps=8)]
    poses = [
        refine(fixed, moving, pose, same_contrast=True, steps=3) for pose in _apart(poses, fixed)
    ]
    best = max(poses, key=lambda pose: _merit(_match(fixed, moving, pose)))
    return refine(fixed, moving, best, scale=True, same_contrast=True, steps=8) if scale else best


def _apart(poses: Sequence[Floats], fixed: Raster) -> list[Floats]:
    """Of poses that would end alike, the last."""
    ends = [apply(pose, fixed.centre_mm) for pose in poses]
    return [
        pose
        for at, pose in enumerate(poses)
        if all(np.linalg.norm(ends[at] - later) > 8 for later in ends[at + 1 :])
    ]


def _match(fixed: Raster, moving: Raster, pose: Floats) -> BlockCorrelation:
    return BlockCorrelation.of(fixed, moving.warped(fixed, pose), same_contrast=True)


def _merit(match: BlockCorrelation) -> float:
    return float(match.similarity * match.weights.sum() ** 0.4)


def _limbs(scan: NormalisedScan, like: Raster) -> Values:
    """Every voxel of `like` numbered by its nearest limb; those that touch part at the neck."""
    body = Raster(scan.body.astype(np.float32), scan.coarse.to_mm).coarser(_POSE_MM).values > 0.5
    depth_mm = depth_in(body, like)
    pieces, count = ndimage.label(body)
    deepest_mm = np.r_[np.inf, ndimage.maximum(depth_mm, pieces, np.arange(1, count + 1))]
    for share in (0.55, 0.75):
        cores, count = ndimage.label(depth_mm > share * deepest_mm[pieces], np.ones((3, 3, 3)))
        cores, count = _side_by_side(cores, count, like)
        if count > 1:
            break
    for _ in range(2):
        if count < 2 or not cores.any():
            return np.ones(body.shape, dtype=np.float32)
        nearest = ndimage.distance_transform_edt(
            cores == 0, like.spacing_mm, return_distances=False, return_indices=True
        )
        limbs = cores[tuple(nearest)]
        large = np.bincount(limbs[body], minlength=count + 1) * voxel_ml(like) > _SMALLEST_LIMB_ML
        if large[1:].all():
            break
        cores, count = (np.cumsum(large) * large)[cores], int(large.sum())
    return np.asarray(limbs, dtype=np.float32)


def _side_by_side(cores: Labels, count: int, like: Raster) -> tuple[Labels, int]:
    """Cores that lie head to foot of each other, such as thigh and calf, are one limb."""
    indices = np.argwhere(cores)
    across_mm, numbers = apply(like.to_mm, indices)[:, :2], cores[tuple(indices.T)]
    sizes = np.bincount(numbers, minlength=count + 1)
    axes_mm: list[Floats] = []
    limb_of = np.zeros(count + 1, dtype=np.int32)
    for number in np.argsort(-sizes)[: min(count, _MAX_CORES)]:
        axis_mm = across_mm[numbers == number].mean(axis=0)
        gaps_mm = [np.linalg.norm(axis_mm - other) for other in axes_mm]
        if min(gaps_mm, default=np.inf) > _LIMB_GAP_MM:
            axes_mm.append(axis_mm)
            limb_of[number] = len(axes_mm)
        else:
            limb_of[number] = np.argmin(gaps_mm) + 1
    return limb_of[cores], len(axes_mm)


def _limb_pose(
    fixed: Raster, own: Flags, moving: Raster, whole: Floats, guess: Guess | None
) -> Floats:
    (box,) = ndimage.find_objects(own.view(np.uint8))
    limb = Raster(np.where(own, fixed.values, np.float32(np.nan)), fixed.to_mm).cropped(box)
    if guess:
        return refine(limb, moving, _fit(guess, fixed, moving, own), same_contrast=True, steps=4)
    placed = Raster(moving.values, np.linalg.inv(whole) @ moving.to_mm)
    starts = [whole @ start for start in _likely(limb, placed, _LIMB_REACH_MM)]
    pose = _pose(limb, moving, [*starts, whole], scale=True)
    ours, shared = (_match(limb, moving, one) for one in (pose, whole))
    # A scrap of anatomy at the edge of the field can be made to fit almost anywhere.
    trusted = ours.weights.sum() > _MIN_LIMB_BLOCKS and ours.similarity > _MIN_LIMB_SIMILARITY
    return pose if trusted and _merit(ours) > _merit(shared) else whole


def _fit(guess: Guess, fixed: Raster, moving: Raster, own: Flags) -> Floats:
    """The affine transform nearest to `guess` over the part of `own` nearest the moving scan."""
    tissue = own & (fixed.values > 0.5)
    indices = np.argwhere(tissue if tissue.sum() > 50 else own)
    points_mm = apply(fixed.to_mm, np.random.default_rng(0).choice(indices, 600))
    guessed_mm = guess(points_mm)
    at = apply(moving.to_index, guessed_mm)
    beyond_mm = (np.maximum(-at, at - moving.values.shape).clip(0) * moving.spacing_mm).max(axis=1)
    near = beyond_mm <= np.percentile(beyond_mm, 20)
    ends = (np.column_stack([end[near], np.ones(near.sum())]) for end in (points_mm, guessed_mm))
    return np.asarray(np.linalg.lstsq(next(ends), next(ends))[0].T)


def _warp(start: Alignment, fixed: Raster, moving: Raster, centres_mm: Floats) -> Alignment:
    """Each block moves as its neighbourhood asks, too stiffly to absorb a lesion's change."""
    alignment, block = start, block_size(fixed)
    moved = np.zeros_like(_block_centres_mm(fixed, block))
    longest_mm = float(fixed.spacing_mm.min())
    for _ in range(_WARP_STEPS):
        match = BlockCorrelation.of(fixed, alignment.resample(moving, fixed), same_contrast=True)
        if not match.hessian.any():
            break
        hessian, goal = np.zeros((*moved.shape, 3)), np.zeros_like(moved)
        hessian[match.used] = match.hessian
        goal[match.used] = match.gradient + (match.hessian @ moved[match.used][..., None])[..., 0]
        hessian, goal = (
            ndimage.gaussian_filter(part, 0.9, mode="constant", axes=(0, 1, 2))
            for part in (hessian, goal)
        )
        damping = 0.01 * np.trace(match.hessian, axis1=1, axis2=2).mean()
        step = np.linalg.solve(hessian + damping * np.eye(3), goal[..., None])[..., 0] - moved
        moved += step / np.maximum(np.linalg.norm(step, axis=-1, keepdims=True) / longest_mm, 1)
        extra = _at(moved, fixed.to_mm @ binning(block), centres_mm) @ start.transform[:3, :3].T
        alignment = replace(start, shifts=replace(start.shifts, mm=start.shifts.mm + extra))
    return alignment


def _edges(raster: Raster) -> Raster:
    """What stands out from its surroundings, with the brightest things toned down."""
    small = raster.coarser(SEARCH_MM)
    known = np.isfinite(small.values)
    toned = np.log1p(np.nan_to_num(small.values).clip(0, 2.5))
    around, weight = (
        ndimage.uniform_filter(part, 5, mode="constant") for part in (toned, known.astype("f4"))
    )
    edges = np.where(known, toned - around / weight.clip(1e-3), np.nan)
    return Raster(edges.astype(np.float32), small.to_mm)


def _block_centres_mm(raster: Raster, block: NDArray[np.int64]) -> Floats:
    counts = -(-np.array(raster.values.shape) // block)
    return apply(raster.to_mm @ binning(block), np.moveaxis(np.indices(counts), 0, -1))


def _at(nodes: Floats, nodes_to_mm: Floats, points_mm: Floats) -> Floats:
    at = apply(np.asarray(np.linalg.inv(nodes_to_mm)), points_mm).reshape(-1, 3).T
    parts = [ndimage.map_coordinates(nodes[..., k], at, order=1, mode="nearest") for k in range(3)]
    return np.stack(parts, axis=-1).reshape(points_mm.shape)
