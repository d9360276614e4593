"""Training examples: real outlines and implanted lesions, each seen from a reader's caliper."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from numpy.random import Generator
from scipy import ndimage, special
from scipy.spatial.transform import Rotation
from torch.nn import functional

from pipelines.arrays import Flags, Floats, Values, row_ends
from pipelines.regions.geometry.polygons import farthest_pair
from pipelines.regions.growing.lattice import COARSE, DEPTHS, MARKED_DEPTH
from pipelines.regions.growing.network import CORE, CT_WINDOW_HU, SEEN, channels
from recipes.growing.unet import Example

_LATTICE = torch.from_numpy(
    np.stack(np.meshgrid(DEPTHS, COARSE[SEEN], COARSE[SEEN], indexing="ij"), -1, dtype=np.float32)
)

_KINDS = {
    "as it is": 0.26,
    "in muscle": 0.2,
    "shifted": 0.06,
    "remapped": 0.04,
    "fat-suppressed": 0.23,
    "even": 0.06,
    "fatty": 0.09,
    "stray": 0.06,
}
_OEDEMA = ((0, 14), (0, 6), (1, 2), (2, 2))
"""Along which axes of the lattice oedema spreads, and by how many voxels."""


@dataclass(frozen=True, eq=False)
class Case:
    """An axial image with one lesion."""

    image: Values
    lesion: Flags
    spacing_mm: Floats
    is_implanted: bool = True
    """False where `lesion` only places a caliper in normal tissue."""

    @cached_property
    def tensor(self) -> torch.Tensor:
        return torch.from_numpy(np.stack([self.image, self.lesion], dtype=np.float32))[None]

    @cached_property
    def calipers_mm(self) -> list[list[Floats]]:
        """For each plane, the longest diameters of the slices that a reader might choose."""
        return [self._calipers_mm(axis) for axis in range(3)]

    def _calipers_mm(self, axis: int) -> list[Floats]:
        slices = np.moveaxis(self.lesion, axis, 0)
        areas = slices.sum(axis=(1, 2))
        chosen = np.flatnonzero(areas >= 0.8 * areas.max())
        ends = (np.insert(row_ends(slices[at]), axis, at, axis=1) for at in chosen)
        return [farthest_pair(points * self.spacing_mm) for points in ends]


def seen(
    case: Case, random: Generator, *, stretch: float, warp: float = 0, stray: bool = False
) -> tuple[Values, float]:
    """The image and the lesion on the lattice of a caliper, and whether that is axial.

    A `stray` caliper lies anywhere in the image.
    """
    axis = random.choice(3, p=(0.8, 0.1, 0.1))
    calipers = case.calipers_mm[axis]
    ends = random.permutation(calipers[random.integers(len(calipers))])
    normal, length = np.eye(3)[axis], np.linalg.norm(ends[0] - ends[1])
    extent_mm = (np.array(case.image.shape) - 1) * case.spacing_mm
    if stray:
        scale = random.uniform(0.25, 0.6)
        ends = scale * (ends - ends.mean(axis=0)) + random.uniform(0.15, 0.85, 3) * extent_mm
        length *= scale
    ends += random.normal(0, random.uniform(0, 0.06) * length, (2, 3)) * (1 - normal)
    along = ends[1] - ends[0]
    axes = np.stack([normal * length, np.cross(normal, along), along])
    axes[:2] *= random.choice([-1, 1], (2, 1)) * np.exp(random.normal(0, stretch, (2, 1)))
    axes[0] += random.normal(0, stretch / 2, 2) @ axes[1:]
    steps, centre = (
        torch.tensor(part[..., ::-1].copy(), dtype=torch.float32)
        for part in (2 * axes / extent_mm, 2 * ends.mean(axis=0) / extent_mm - 1)
    )
    places = ((_warped(warp, random) if warp else _LATTICE) @ steps + centre)[None]
    both = functional.grid_sample(case.tensor, places, padding_mode="border", align_corners=True)
    return both[0].numpy(), float(axis == 0)


def _warped(amount: float, random: Generator) -> torch.Tensor:
    """The lattice, bent so that one tumour stands for many. The caliper's ends stay."""
    knots = random.normal(0, amount, (3, 9, 5, 5)).astype(np.float32)
    knots[:, 4] *= 0.5
    knots[:, 4, 2] = 0
    moves = functional.interpolate(
        torch.from_numpy(knots)[None], _LATTICE.shape[:3], mode="trilinear", align_corners=True
    )
    warped = _LATTICE + moves[0].permute(1, 2, 3, 0)
    warped[:MARKED_DEPTH, ..., 0] *= np.exp(random.normal(0, 2 * amount))
    warped[MARKED_DEPTH:, ..., 0] *= np.exp(random.normal(0, 2 * amount))
    return warped


def ct_example(case: Case, random: Generator) -> Example:
    """An implanted lesion from one of its calipers."""
    (image, lesion), axial = seen(case, random, stretch=0.06)
    return channels(image, axial), lesion * case.is_implanted


def mr_example(case: Case, random: Generator) -> Example:
    """A sarcoma from one of its calipers, often repainted as another sequence or tumour."""
    kind = random.choice([*_KINDS], p=[*_KINDS.values()])
    stretch = 0.3 if kind in ("even", "fatty") else 0.14
    warp = random.uniform(0.01, 0.08)
    (image, lesion), axial = seen(case, random, stretch=stretch, warp=warp, stray=kind == "stray")
    if kind == "stray" and lesion[MARKED_DEPTH].mean() > 0.02:
        return mr_example(case, random)
    image = image ** np.float32(np.exp(random.normal(0, 0.25)))
    shape = image.shape
    if kind == "shifted":
        image += lesion * (random.normal(0.1, 0.25) + 0.1 * _noise(shape, 6, random))
    elif kind == "in muscle":
        image = _in_muscle(image, lesion, random)
    elif kind == "remapped":
        signals = np.array([0, 0.6, 1, 1.5, 2.2, 4])
        curve = np.abs(signals * random.uniform(-0.5, 1) + random.normal(0.7, 0.3, 6))
        image = np.interp(image, signals, curve).astype(np.float32)
        image += lesion * random.uniform(0, 0.8)
    elif kind == "fat-suppressed":
        image = _as_fat_suppressed(image, lesion, random)
    elif kind == "even":
        image += lesion * (random.uniform(0.3, 3) + 0.2 * (image - 1) - image)
    elif kind == "fatty":
        image = _as_lipoma(image, lesion, random)
    if random.random() < 0.2:  # Thick slices, in this plane or another.
        image = ndimage.uniform_filter1d(image, 3, random.integers(3))
    image *= np.exp(random.uniform(0, 0.14) * _noise(shape, 20, random))
    image += random.uniform(0, 0.06) * _noise(shape, 1, random)
    if kind == "stray":
        return channels(image, axial), np.zeros_like(lesion)
    if random.random() < 0.2:  # The series ends, wherever the tumour does.
        before, after = random.integers(8, 40, 2)
        kept = np.arange(len(DEPTHS)).clip(MARKED_DEPTH - before, MARKED_DEPTH + after)
        image, lesion = image[kept], lesion[kept]
    return channels(image, axial), lesion


def muscle_example(case: Case, random: Generator) -> Example | None:
    """A caliper on normal muscle, which is all that an unseen tumour shows. None if it missed."""
    (image, lesion), axial = seen(case, random, stretch=0.14, stray=True)
    is_muscle = np.abs(image[MARKED_DEPTH][CORE] - 0.9) < 0.4
    if lesion[MARKED_DEPTH].mean() > 0.02 or is_muscle.mean() < 0.75:
        return None
    image += random.uniform(0, 0.06) * _noise(image.shape, 1, random)
    return channels(image, axial), np.zeros_like(lesion)


def _in_muscle(image: Values, lesion: Values, random: Generator) -> Values:
    """Muscle in place of much that borders the tumour, so that no fat shows where it ends."""
    shape = image.shape
    where = special.expit(8 * (_noise(shape, (24, 14, 14), random) + random.uniform(0, 1.5)))
    where *= 1 - ndimage.uniform_filter(lesion, 3)
    muscle = random.uniform(0.75, 1.02) + random.uniform(0.02, 0.08) * _noise(shape, 5, random)
    muscle += random.uniform(0.02, 0.08) * _noise(shape, (3, 1, 1), random)
    muscle += (_noise(shape, (10, 2, 2), random) - random.uniform(1, 2.5)).clip(0) / 2
    return np.asarray(image + where * (muscle - image), np.float32)


def _as_fat_suppressed(image: Values, lesion: Values, random: Generator) -> Values:
    """A bright, uneven tumour in dark fat, with oedema that tracks along the planes of fat."""
    shape, body = image.shape, (2.5 * image - 0.5).clip(0, 1)
    spread = sum(
        np.roll(lesion, random.integers(-reach, reach + 1), axis) for axis, reach in _OEDEMA
    )
    planes = (image - 1.1).clip(0, 0.6) * random.uniform(0, 2)
    streaks = 0.5 + planes + random.uniform(0.2, 1) * _noise(shape, (9, 2.5, 2.5), random)
    oedema = random.uniform(0, 0.75) * (spread * streaks).clip(0, 1.2)
    vessels = (_noise(shape, (16, 2.5, 2.5), random) - random.uniform(1.4, 3)).clip(0, 1)
    lobules = np.tanh(2 * _noise(shape, random.uniform(5, 14), random) + random.uniform(0, 2))
    tumour = 1 + random.uniform(0, 0.3) * _noise(shape, random.uniform(2, 5), random)
    tumour *= 1 + random.uniform(0, 0.4) * (lobules - 1) + random.normal(0, 0.5) * (image - 1)
    capsule = 1 - random.uniform(-0.5, 0.6) * 4 * lesion * (1 - lesion)
    bright = lesion * tumour.clip(0, 2) + (1 - lesion) * body * np.maximum(oedema, vessels)
    dark = np.minimum(image, 1 + random.uniform(-0.35, 0.4) * (image - 1)).clip(0)
    return np.asarray(dark + random.uniform(0.4, 3.5) * bright * capsule.clip(0, 1), np.float32)


def _as_lipoma(image: Values, lesion: Values, random: Generator) -> Values:
    """Fat in the tumour's place, which only a thin capsule may part from the fat beside it."""
    fat = max(np.quantile(image[::3, ::3, ::3], 0.97), 2)
    beside = _LATTICE.numpy() @ random.normal(0, (0.2, 1, 1)).astype(np.float32)
    beside = special.expit(40 * (beside - random.uniform(-0.3, 0.9))) * (image > 0.4)
    septa = np.exp(-((5 * _noise(image.shape, 9, random)) ** 2)) * random.uniform(0, 0.2)
    image = image + np.maximum(lesion, beside) * (fat * (1 - septa) - image)
    soft = ndimage.uniform_filter(lesion, (1, 2, 2))
    capsule = 4 * soft * (1 - soft) * random.uniform(0.1, 0.5)
    return np.asarray(image - capsule * (image - 1).clip(0), np.float32)


def sarcoma(image: Values, lesion: Flags, spacing_mm: Floats) -> Case:
    """A real tumour at a signal of 1, smoothed as the lattice would smooth it."""
    case = Case(image, lesion, spacing_mm)
    sigma = np.linalg.norm(np.subtract(*case.calipers_mm[0][0])) / 150 / spacing_mm[1]
    smooth = ndimage.gaussian_filter(image.clip(0), (0, sigma, sigma))
    return replace(case, image=smooth / np.median(image[lesion]))


def uncropped(case: Case) -> Case:
    """Continues the image by mirroring the tissue round the tumour, to and fro.

    The public images are cropped close to the tumour, which must not tell where it ends.
    """
    kept = []
    (box,) = ndimage.find_objects(case.lesion.astype(np.uint8))
    for size, span in zip(case.lesion.shape, box, strict=True):
        more, all_ = (span.stop - span.start) // 2, np.arange(size)
        before, after = all_[: max(span.start - 2, 1)], all_[min(span.stop + 2, size - 1) :]
        before = np.pad(before, (more, 0), "reflect")[: more * (len(before) > 1)]
        after = np.pad(after, (0, more * (len(after) > 1)), "reflect")[len(after) :]
        kept.append(np.concatenate([before, all_, after]))
    return replace(case, image=case.image[np.ix_(*kept)], lesion=case.lesion[np.ix_(*kept)])


def liver_in(hu: Values) -> Flags:
    """Roughly the liver: the largest thick body of even soft tissue."""
    smooth = ndimage.uniform_filter(hu, (1, 5, 5))
    even = (smooth > 40) & (smooth < 190) & (ndimage.uniform_filter(abs(hu - smooth), 3) < 14)
    parts, _ = ndimage.label(ndimage.minimum_filter(even, (3, 11, 11)))
    core = parts == np.bincount(parts[parts > 0]).argmax()
    return np.asarray(ndimage.maximum_filter(core, (5, 17, 17)) & (hu > 15))


def implanted(hu: Values, liver: Flags, centre: Floats, random: Generator) -> Case:
    """A lobed lesion in a real liver, which stands for scans of other pixels and slices too."""
    spacing = np.array([np.exp(random.uniform(np.log(1.8), np.log(7))), 1, 1])
    radius = np.exp(random.uniform(np.log(max(4, 1.1 * spacing[0])), np.log(22)))
    half = np.ceil(np.array([2.6, 2, 2]) * radius / spacing).astype(int)
    box = tuple(slice(max(at - n, 0), at + n + 1) for at, n in zip(centre, half, strict=True))
    image, host = hu[box].copy(), liver[box]
    middle = centre - [part.start for part in box] + random.uniform(-0.5, 0.5, 3)
    offsets = ((np.indices(image.shape).T - middle) * spacing / radius).astype(np.float32)
    rough = random.uniform(0.02, 0.14) * _noise(image.shape, 0.8 * radius / spacing, random)
    axes = Rotation.random(rng=random).as_matrix() * np.exp(random.normal(0, 0.16, 3))
    axes[0] *= np.exp(random.normal(0.05, 0.12))

    def depth_at(shift: float) -> Values:
        """How far inside the border each voxel is, in pixels, part of a slice away."""
        moved = (offsets + np.array([shift * spacing[0] / radius, 0, 0])) @ axes
        return np.asarray(radius * (1 - np.sqrt(np.einsum("...i,...i", moved, moved)).T + rough))

    depths = np.array([depth_at(shift) for shift in (-0.35, 0, 0.35)], np.float32)
    blur = random.uniform(0.3, 0.8) + random.uniform(0, 0.06) * radius
    share = special.expit(depths / blur).mean(axis=0) * host
    contrast = random.uniform(10, 70) * random.choice([-1, 0.7], p=(0.85, 0.15))
    mottle = random.uniform(0, 0.3) * _noise(image.shape, 0.4 * radius / spacing, random)
    core = random.uniform(-0.3, 0.8) * special.expit(8 * (depths[1] / radius - 0.45))
    level = np.median(image[host])
    is_implanted = random.random() > 0.1
    share *= is_implanted
    image += share * (level + contrast * (1 + mottle + core) + 0.4 * (image - level) - image)
    if is_implanted and random.random() < 0.2:  # An enhancing rim.
        image += random.uniform(0, 20) * np.exp(-(((depths[1] + 1) / (2 * blur)) ** 2)) * host
    if random.random() < 0.3:  # A neighbour, which is not the lesion.
        away = random.normal(size=3)
        size = random.uniform(0.3, 0.9)
        away *= (size + random.uniform(1.1, 1.6)) / np.linalg.norm(away)
        inside = radius * (size - np.linalg.norm(offsets - away, axis=-1).T)
        image += contrast * special.expit(inside / blur) * host * (1 - share)
    image += random.uniform(2, 18) * _noise(image.shape, (1, 1.6, 1.6), random)
    # Readers draw the border a little inside or outside the half-way line.
    lesion = ndimage.binary_fill_holes((depths[1] > random.normal(0, 0.5 * blur)) & host)
    smooth = ndimage.gaussian_filter(image.clip(*CT_WINDOW_HU), (0, radius / 75, radius / 75))
    return Case(smooth, lesion, spacing, is_implanted)


def _noise(shape: tuple[int, ...], grain: object, random: Generator) -> Values:
    """Noise of about unit spread whose grains are `grain` voxels across."""
    knots = np.ceil(np.divide(shape, np.maximum(grain, 1))).astype(int)
    coarse = torch.from_numpy(random.standard_normal((1, 1, *knots), np.float32))
    if tuple(knots) == shape:
        return coarse[0, 0].numpy()
    return 1.5 * functional.interpolate(coarse, shape, mode="trilinear")[0, 0].numpy()
