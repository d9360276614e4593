"""Training slices: a few patients, varied until they stand for many, and things that are no liver.

An example is five neighbouring slices in HU, and the organs of the middle one.
"""

from collections import deque
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from scipy import ndimage
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional

from pipelines.liver.anatomy.network import NEIGHBOURS, SPACING_MM, Organ
from recipes.liver_anatomy.scans import LabelledScan

SHAPE = (112, 144)
_DEPTH = len(NEIGHBOURS)
_PLANE_MM = SPACING_MM[1] * torch.stack(
    torch.meshgrid(*(torch.arange(n) - (n - 1) / 2 for n in SHAPE), indexing="ij")
)
_LEVELS_MM = SPACING_MM[0] * torch.tensor(NEIGHBOURS)


class Source:
    """One scan, ready to be sampled."""

    def __init__(self, scan: LabelledScan) -> None:
        hu = scan.hu.clip(-1000, 600)
        hu = ndimage.gaussian_filter(hu, (0, *[0.6 * (scan.spacing_mm[1] < 2)] * 2))
        self.scan, self.hu = scan, torch.tensor(hu)[None, None]
        self.enhanced = np.median(hu[scan.organs == Organ.AORTA]) > 90
        self.liver_hu = float(np.median(hu[scan.organs == Organ.LIVER]))
        self.spleen_hu = float(np.median(hu[scan.organs == Organ.SPLEEN]))
        trunk = ndimage.binary_opening(hu > -300, np.ones((1, 5, 5))).mean(axis=0) > 0.3
        trunk = ndimage.binary_fill_holes(trunk)
        self.centre = np.array(ndimage.center_of_mass(trunk))
        # What is bright before the spine and deep to the ribs is contrast, not bone.
        depth = ndimage.distance_transform_edt(trunk)
        inner = np.repeat([depth > 0.3 * depth.max()], len(hu), axis=0)
        inner[:, round(np.argwhere(scan.organs == Organ.AORTA)[:, 1].mean()) + 2 :] = False
        bone = ndimage.maximum_filter((hu > 280) & ~inner, (1, 3, 3)) & (scan.organs == 0)
        # Organ, inner and bone in one value, so that one look-up gives all three.
        self.codes = torch.tensor(scan.organs + 8.0 * inner + 16.0 * bone).float()[None, None]
        # Slices where the liver begins and ends are the hard ones.
        areas = (scan.organs == Organ.LIVER).sum(axis=(1, 2))
        weights = 0.7 + (areas > 0) * 0.5 + np.abs(np.gradient(areas)) / np.ptp(np.gradient(areas))
        self.chances = weights / weights.sum()


class Examples:
    """An endless, seeded supply."""

    def __init__(self, scans: Sequence[LabelledScan], random: Generator) -> None:
        self.sources, self.random = [Source(scan) for scan in scans], random
        self.earlier: deque[tuple[Tensor, Tensor]] = deque(maxlen=3000)
        patients = [scan.patient for scan in scans]
        weights = np.array([patients.count(patient) ** -0.7 for patient in patients])
        weights *= [1 if source.enhanced else 1.6 for source in self.sources]
        self.chances = weights / weights.sum()

    def batch(self, size: int) -> tuple[Tensor, Tensor]:
        """Half are earlier examples scanned anew: one costs as much to make as to learn from."""
        fresh = [self.one() for _ in range(size // 2)]
        self.earlier.extend(fresh)
        again = [self.earlier[at] for at in self.random.integers(len(self.earlier), size=size // 2)]
        hu, organs = zip(*(self.scanned(*one) for one in fresh + again), strict=True)
        return torch.stack(hu), torch.stack(organs)

    def one(self) -> tuple[Tensor, Tensor]:
        if self.chance(0.05):
            return self.no_trunk(), torch.zeros(SHAPE, dtype=torch.uint8)
        source = self.sources[self.random.choice(len(self.sources), p=self.chances)]
        hu, codes = self.placed(source)
        organs, inner, bone = codes % 8, codes % 16 >= 8, codes >= 16
        hu = self.enhanced(source, hu, organs, inner, bone)
        hu = self.diseased(hu, organs)
        if self.chance(0.15):
            for side in (-1, 1):
                arm = self.limb((self.within(-30, 80), side * self.within(165, 215)), 30, 55)
                hu = torch.where(hu < -600, torch.maximum(hu, arm), hu)
        return hu, organs[_DEPTH // 2]

    def chance(self, share: float) -> bool:
        return bool(self.random.random() < share)

    def within(self, low: float, high: float) -> float:
        return float(self.random.uniform(low, high))

    def field(self, knots: int, count: int = 1) -> Tensor:
        """Smooth noise over a slice, with an SD of about one."""
        coarse = torch.randn(count, knots, knots * 4 // 3)
        return _spline(knots, SHAPE[0]).T @ coarse @ _spline(knots * 4 // 3, SHAPE[1])

    def placed(self, source: Source) -> tuple[Tensor, Tensor]:
        """Turned, stretched, bent and sliced anew."""
        random, spacing_mm = self.random, np.array(source.scan.spacing_mm)
        turn = random.normal(0, (25 if self.chance(0.1) else 9, 5, 5))
        scale = np.exp(random.normal(0.04, 0.09) + random.normal(0, (0.15, 0.08, 0.06)))
        matrix = Rotation.from_euler("xyz", turn, degrees=True).as_matrix() * scale
        level = random.choice(len(source.chances), p=source.chances) + self.within(-0.5, 0.5)
        centre = np.array([level, *source.centre]) * spacing_mm + random.normal(0, (0, 18, 24))
        levels = _LEVELS_MM
        if self.chance(0.08):  # the stack ends here
            levels = levels.clamp(max=0) if self.chance(0.5) else levels.clamp(min=0)
        plane = torch.cat([torch.zeros(1, *SHAPE), _PLANE_MM])
        plane += self.within(0, 8) * self.field(4, 3) + self.within(0, 2.5) * self.field(9, 3)
        size = np.array(source.scan.hu.shape) - 1
        to_grid = torch.tensor((matrix * (2 / spacing_mm / size)[:, None])[::-1].copy()).float()
        origin = torch.tensor((2 * centre / spacing_mm / size - 1)[::-1].copy()).float()
        grid = plane.permute(1, 2, 0) @ to_grid.T + origin
        grid = (grid + levels[:, None, None, None] * to_grid[:, 0])[None]

        def sampled(values: Tensor, at: Tensor, mode: str = "bilinear") -> Tensor:
            return functional.grid_sample(values, at, mode, "border", align_corners=True)[0, 0]

        if spacing_mm[0] < 6 and self.chance(0.25):
            half = self.within(2, 4) * to_grid[:, 0]
            hu = (sampled(source.hu, grid - half) + sampled(source.hu, grid + half)) / 2
        else:
            hu = sampled(source.hu, grid)
        hu[:, (grid[0, _DEPTH // 2, ..., :2].abs() > 1).any(dim=-1)] = -1000
        return hu, sampled(source.codes, grid, "nearest").to(torch.uint8)

    def enhanced(
        self, source: Source, hu: Tensor, organs: Tensor, inner: Tensor, bone: Tensor
    ) -> Tensor:
        """In another phase, with or without oral contrast, and with a fatty or a dense liver."""
        bowel = inner & (organs == 0)
        if self.chance(0.35):
            drunk = _soft(bowel & (hu > max(source.spleen_hu + 50, 100)), 1.6)
            hu = hu.lerp(self.within(5, 45) + 8 * self.field(20), drunk)
        kept, blood_hu = 1.0, None
        if source.enhanced and self.chance(0.4):
            kept, blood_hu = self.within(0.05, 0.3), self.within(30, 55)
        elif source.enhanced:
            kept = self.within(0.6, 1.5)
        hu = hu + (kept - 1) * (hu - 38).clamp(min=0) * (1 - _soft(bone))
        if blood_hu is None and self.chance(0.3):
            blood_hu = self.within(100, 400) if source.enhanced else self.within(25, 60)
        if blood_hu is not None:
            hu = hu.lerp(torch.tensor(blood_hu), _soft(organs == Organ.AORTA))
        tissue = ((hu + 40) / 70).clamp(0, 1)
        if self.chance(0.4):
            liver_hu = 38 + kept * (source.liver_hu - 38)
            wanted_hu = self.within(-20, 50) if self.chance(0.6) else liver_hu + self.within(0, 45)
            change = (wanted_hu - liver_hu) * (1 + self.within(0, 0.25) * self.field(5))
            hu = hu + change * _soft(organs == Organ.LIVER) * tissue
        if self.chance(0.25):
            hu = hu + self.within(-20, 35) * _soft(organs == Organ.SPLEEN) * tissue
        if self.chance(0.3):
            patches = (3 * self.field(12) - 2).clamp(0, 1)
            filling_hu = self.within(120, 500) if self.chance(0.7) else -600.0
            hu = hu.lerp(torch.tensor(filling_hu), patches * _soft(bowel & (hu > 0)) ** 3)
        return hu

    def diseased(self, hu: Tensor, organs: Tensor) -> Tensor:
        """With tumours, ascites, an effusion, or little fat between the organs."""
        liver = organs == Organ.LIVER
        places = liver[_DEPTH // 2].nonzero()
        if len(places) and self.chance(0.4):
            share, rough = torch.zeros(hu.shape), 1 + 0.15 * self.field(12)
            largest_mm = self.within(10, 65)
            for row, column in places[self.random.integers(len(places), size=4)][
                : self.random.integers(1, 5)
            ]:
                away = (_PLANE_MM - _PLANE_MM[:, row, column, None, None]).square().sum(dim=0)
                away = (away + (_LEVELS_MM[:, None, None] + self.within(-8, 8)) ** 2).sqrt()
                depth = largest_mm * self.within(0.3, 1) - away * rough
                share = torch.maximum(share, (depth / self.within(2, 8)).clamp(0, 1))
            liver_hu = float(hu[_DEPTH // 2][liver[_DEPTH // 2]].median())
            level_hu = self.within(0, max(liver_hu, 45)) if self.chance(0.85) else liver_hu + 50
            hu = hu.lerp(level_hu + self.within(0, 16) * self.field(24), share * _soft(liver))
        if self.chance(0.1):
            solid = ((organs == Organ.LIVER) | (organs == Organ.SPLEEN)).float()[None]
            near = functional.avg_pool2d(solid, 8)
            near = functional.interpolate(
                functional.avg_pool2d(near, 3, 1, 1), SHAPE, mode="bilinear"
            )
            fluid = (12 * near[0] + self.field(6) - 1).clamp(0, 1) * (hu > -300)
            hu = hu.lerp(hu.clamp(min=self.within(0, 20)), fluid * (organs == 0))
        if self.chance(0.1):
            air = hu < -150
            enclosed = ((~air).cumsum(dim=2) > 1) & ((~air).flip(2).cumsum(dim=2).flip(2) > 1)
            behind = _PLANE_MM[0] + 12 * self.field(5)[0] > self.within(0, 60)
            hu = hu.lerp(torch.tensor(self.within(0, 30)), _soft(air & enclosed & behind, 1.5))
        if self.chance(0.2):
            hu = hu + self.within(10, 70) * (1 - ((hu + 100) / 110).abs()).clamp(min=0)
        return hu

    def limb(self, centre_mm: tuple[float, float], least_mm: float, most_mm: float) -> Tensor:
        """Fat around muscle around bone."""
        radius_mm = self.within(least_mm, most_mm)
        offsets = _PLANE_MM - torch.tensor(centre_mm)[:, None, None] + 3 * self.field(6, 2)
        away = (offsets[0] * self.within(0.8, 1.2)).hypot(offsets[1]) / radius_mm
        core = (offsets[0] + self.within(-0.3, 0.3) * radius_mm).hypot(offsets[1])
        hu = torch.where(away < self.within(0.65, 0.95), self.within(35, 75), -100.0)
        hu = hu - self.within(0, 140) * (self.field(8)[0].abs() < 0.07) * (hu > 0)
        hu = torch.where(core < self.within(9, 20), 600.0, hu)
        return torch.where(away < 1, hu, -1000.0)

    def no_trunk(self) -> Tensor:
        """Limbs, a head, or a test object."""
        if self.chance(0.5):
            apart_mm, level_mm = self.within(60, 120), self.within(-40, 40)
            hu = torch.maximum(*(self.limb((level_mm, s * apart_mm), 45, 115) for s in (-1, 1)))
        else:
            radius_mm = self.within(60, 160)
            offsets = _PLANE_MM + 20 * torch.randn(2, 1, 1) + 2 * self.field(5, 2)
            depth = radius_mm - (offsets[0] * self.within(0.75, 1.3)).hypot(offsets[1])
            hu = self.within(-5, 90) + self.within(0, 10) * self.field(16)[0]
            if self.chance(0.6):
                hu = torch.where((depth > 5) & (depth < self.within(9, 16)), 600.0, hu)
            hu = torch.where(depth > 0, hu, -1000.0)
        return functional.avg_pool2d(hu[None], 3, 1, 1).expand(_DEPTH, -1, -1)

    def scanned(self, hu: Tensor, organs: Any) -> tuple[Tensor, Tensor]:
        """With another scanner's blur, noise, calibration and field of view."""
        if self.chance(0.2):
            hu = hu.lerp(functional.avg_pool2d(hu, 3, 1, 1, count_include_pad=False), 0.7)
        hu = hu * self.within(0.9, 1.12) + self.within(0, 7) * self.field(4)
        hu = hu + (self.within(8, 25) if self.chance(0.2) else self.within(0, 8)) * torch.randn(
            hu.shape
        )
        organs = organs.long()
        if self.chance(0.12):
            outside = (_PLANE_MM + 25 * torch.randn(2, 1, 1)).norm(dim=0) > self.within(100, 170)
            hu[:, outside], organs[outside] = -1000, 0
        return hu, organs


@cache
def _spline(knots: int, size: int) -> Tensor:
    return functional.interpolate(torch.eye(knots)[None, None], (knots, size), mode="bicubic")[0, 0]


def _soft(flags: Tensor, gain: float = 1.0) -> Tensor:
    """A mask with the edge that partial volume would give it."""
    values = functional.pad(flags.float(), (1, 1, 1, 1))
    values = values[:, :-2] + 3 * values[:, 1:-1] + values[:, 2:]
    values = values[..., :-2] + 3 * values[..., 1:-1] + values[..., 2:]
    return (values * (gain / 25)).clamp(max=1)
