"""Patches of real portal-phase livers, with lesions implanted in them.

An example is five neighbouring slices, in HU above the liver's level, and the labels of the middle
one: 1 for lesion, 0 for none and -1 where it is not known.
"""

from collections.abc import Iterable

import numpy as np
import torch
from numpy.random import Generator
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from pipelines.liver.anatomy.network import Organ
from recipes.liver_anatomy.scans import LabelledScan

SIDE = 64
_PIXEL_MM, _SLICE_MM, _MARGIN = 1.5, 5.0, 48
_OWN_LESIONS: dict[str, list[tuple[float, ...]]] = {
    # Model-labelled: slice, row, column, radius in mm, and 1 if its centre is surely lesion.
    "CRLM-CT-1004_19941122_contrast1": [(17, 130, 86, 10, 0)],
    "CRLM-CT-1006_19940417_contrast1": [
        (38, 124, 73, 6, 1),
        (35.5, 137, 80, 9, 1),
        (31.5, 124, 75, 6, 0),
        (20.5, 152, 66, 11, 1),
        (15.5, 127, 63, 17, 1),
        (27.5, 80, 148, 9, 0),
        (29, 155, 80, 15, 0),
    ],
    "HCC_002_19970926_contrast2": [
        (39, 135, 72, 62, 0),
        (32, 115, 110, 22, 0),
        (20, 105, 73, 14, 0),
    ],
    "HCC_006_19990806_contrast1": [(36, 160, 87, 16, 0)],
    "HCC_007_19971227_contrast2": [
        (23, 108, 56, 55, 1),
        (18, 160, 57, 9, 1),
        (19, 156, 80, 7, 0),
        (15, 56, 125, 9, 0),
    ],
    "HCC_009_19980215_contrast1": [(18, 85, 122, 70, 1), (6, 90, 122, 45, 0)],
    "HCC_009_19980320_contrast2": [(34, 88, 130, 72, 0), (20, 100, 128, 45, 0)],
    "HCC_015_19981101_contrast1": [(23, 89, 134, 30, 0)],
}
_PLANE_MM = _PIXEL_MM * torch.stack(torch.meshgrid(*[torch.arange(SIDE)] * 2, indexing="ij"))
_LEVELS_MM = _SLICE_MM * torch.arange(-2, 3)[:, None, None]


class Host:
    """One liver. Its layers are the image, the liver, and the labels of its own lesions."""

    def __init__(self, scan: LabelledScan) -> None:
        liver = scan.organs == Organ.LIVER
        labels = np.where(ndimage.maximum_filter(liver, (3, 9, 9)), 0, -1)
        indices = np.moveaxis(np.indices(liver.shape, np.float32), 0, -1)
        healthy = liver.copy()
        for *centre, radius_mm, is_sure in _OWN_LESIONS[scan.name]:
            away = np.linalg.norm((indices - centre) * scan.spacing_mm, axis=-1) / radius_mm
            near = (away < 1.3) & ndimage.maximum_filter(liver, (1, 3, 3))
            labels[near & (labels == 0)], healthy[near] = -1, False
            labels[(away < 0.7 * is_sure) & liver] = 1
        self.level_hu, self.pixel_mm = float(np.median(scan.hu[healthy])), scan.spacing_mm[1]
        layers = np.stack([scan.hu.clip(-160, 400) - self.level_hu, healthy, labels])
        margins = ((0, 0), (2, 2), (_MARGIN, _MARGIN), (_MARGIN, _MARGIN))
        self.layers = torch.tensor(np.pad(layers, margins, mode="edge"), dtype=torch.float32)
        # What is dark and yet no lesion, such as a fissure, is shown more often.
        dark = healthy & (ndimage.uniform_filter(scan.hu, (1, 3, 3)) < self.level_hu - 25)
        dark &= ndimage.minimum_filter(liver, (1, 5, 5))
        self.places = [np.argwhere(one) for one in (healthy, healthy, dark, liver)]


class Implants:
    """An endless, seeded supply."""

    def __init__(self, scans: Iterable[LabelledScan], random: Generator) -> None:
        self.hosts = [Host(scan) for scan in scans if scan.name in _OWN_LESIONS]
        self.random = random

    def batch(self, size: int) -> tuple[Tensor, Tensor]:
        images, labels = zip(*(self.one() for _ in range(size)), strict=True)
        return torch.stack(images), torch.stack(labels)

    def within(self, low: float, high: float) -> float:
        return float(self.random.uniform(low, high))

    def field(self, knots: int) -> Tensor:
        """Smooth noise, alike in neighbouring slices."""
        coarse = torch.randn(1, 6, knots, knots)
        return functional.interpolate(coarse[:, 1:] + coarse[:, :-1], SIDE, mode="bilinear")[0]

    def one(self) -> tuple[Tensor, Tensor]:
        random = self.random
        host = self.hosts[random.integers(len(self.hosts))]
        places = host.places[random.integers(len(host.places))]
        level, row, column = places[random.integers(len(places))]
        side = round(SIDE * _PIXEL_MM / host.pixel_mm * self.within(0.75, 1.2))
        top, left = np.add((row, column), _MARGIN - side // 2 + random.integers(-4, 5, 2))
        layers = host.layers[:, level : level + 5, top : top + side, left : left + side]
        image, liver = functional.interpolate(layers[:2], SIDE, mode="bilinear")
        labels = functional.interpolate(layers[2:, 2:3], SIDE, mode="nearest-exact")[0, 0].long()
        image = image * self.within(0.75, 1.35)
        smooth = functional.avg_pool2d(image, 3, 1, 1, count_include_pad=False)
        grain, liver = image - smooth, liver * ((smooth + 45) / 20).clamp(0, 1)
        inside = (liver[2] > 0.9).nonzero()
        for _ in range(random.choice(5, p=(0.25, 0.3, 0.2, 0.15, 0.1)) if len(inside) else 0):
            share, tissue = self.lesion(inside[random.integers(len(inside))], host.level_hu)
            share = share * liver
            # A lesion only darkens, and keeps the scan's own noise.
            image = image.lerp(torch.minimum(tissue + grain.clamp(-15, 15), image + 8), share)
            labels[share[2] > 0.45] = 1
        image = image + self.within(-8, 8) + self.within(0, 5) * self.field(4)
        image = (
            image
            + self.within(0, 9) * torch.randn(image.shape)
            + self.within(0, 4) * self.field(32)
        )
        if random.random() < 0.3:
            image = image - self.shadow()
        if random.random() < 0.5:
            image, labels = image.transpose(1, 2), labels.T
        flipped = [axis for axis in (-1, -2) if random.random() < 0.3]
        return image.flip(flipped), labels.flip(flipped)

    def shadow(self) -> Tensor:
        """The dark, streaky band that arms at the sides or metal cast across the liver."""
        across = _PLANE_MM[0] + self.within(-0.4, 0.4) * _PLANE_MM[1] - self.within(0, 96)
        band = ((self.within(8, 60) - across.abs()) / self.within(3, 9)).sigmoid()
        streaks = self.within(0, 7) * torch.randn(5, SIDE, 1)
        return band * (self.within(10, 42) + streaks)

    def lesion(self, centre: Tensor, liver_hu: float) -> tuple[Tensor, Tensor]:
        """How much of each voxel it fills, and its tissue: a cyst, or solid with any necrosis."""
        radius_mm = 4.2 * np.exp(min(self.random.exponential(0.65), 2.6))
        down, along = _PLANE_MM - _PIXEL_MM * centre[:, None, None]
        stretch = np.exp(self.random.normal(0, 0.14, 3))
        flat = (down * stretch[0] + along * self.within(-0.3, 0.3)).hypot(along * stretch[1])
        rise = (_LEVELS_MM + self.within(-0.7, 0.7) * radius_mm) * stretch[2]
        rough = (
            self.within(0.02, 0.18) * radius_mm * self.field(int(np.clip(110 / radius_mm, 5, 18)))
        )
        is_cyst = self.random.random() < 0.2
        edge_mm = self.within(1.5, 2.5 if is_cyst else 3 + 0.2 * radius_mm)
        depths = [radius_mm + rough - flat.hypot(rise + part) for part in (-1.3, 1.3)]
        share = sum((depth / edge_mm + 0.5).clamp(0, 1) for depth in depths) / 2
        if is_cyst:
            return share, torch.tensor(self.within(0, 25) - liver_hu)
        core = (depths[0] / radius_mm * 2 - 0.4).clamp(0, 1) * self.within(-10, 35)
        tissue = -self.within(16, 56) - core + self.within(0, 10) * self.field(18)
        return share, tissue.clamp(min=5 - liver_hu)
