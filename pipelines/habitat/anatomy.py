"""A thigh with a sarcoma of five habitats, as any sequence on any grid would show it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from pipelines.arrays import Floats, Values
from pipelines.habitat.habitats import LABELS
from pipelines.imaging import Grid
from pipelines.phantoms import ellipsoid, paint, positions_mm


@dataclass(frozen=True)
class TissueProperties:
    """What sets a phantom tissue's signal on each sequence."""

    adc_mm2_s: float
    fat_fraction: float
    enhancement_fraction: float
    t2: float
    """Its signal on T2, and at b = 0 but for its fat."""
    t1: float
    """Its signal on T1 with fat suppression."""


@dataclass(frozen=True)
class TissueEllipsoid:
    """An ellipsoid filled with one tissue."""

    tissue: str
    centre_mm: Floats
    radii_mm: Floats

    def share(self, grid: Grid) -> Values:
        return ellipsoid(grid, self.centre_mm, self.radii_mm)


@dataclass(frozen=True)
class Anatomy:
    """A phantom's thigh and tumour, apart from any scan of them."""

    tissues: Mapping[str, TissueProperties]
    limb: tuple[TissueEllipsoid, ...]
    tumour: tuple[TissueEllipsoid, ...]
    """The whole tumour, then the habitats that are laid over it in turn."""
    scale: float = 1.0

    def image(self, shares: list[Values], values: Mapping[str, ArrayLike]) -> Values:
        """`shares` are those of `shapes`, and `values` the signal of each tissue."""
        image = np.zeros_like(shares[0])
        for shape, share in zip((*self.limb, *self.tumour), shares, strict=True):
            paint(image, share, np.asarray(values[shape.tissue], np.float32))
        return image

    def shares(self, grid: Grid) -> list[Values]:
        return [*(shape.share(grid) for shape in self.limb), *self._tumour_shares(grid)]

    def _tumour_shares(self, grid: Grid) -> list[Values]:
        whole, *parts = (shape.share(grid) for shape in self.tumour)
        return [whole, *(np.minimum(part, whole) for part in parts)]

    def habitat_shares(self, grid: Grid) -> dict[str, Values]:
        """How much of each voxel each habitat fills."""
        found = {label: np.zeros(grid.shape, np.float32) for label in LABELS}
        shares = self._tumour_shares(grid)
        found[self.tumour[0].tissue] += shares[0]
        for shape, share in zip(self.tumour[1:], shares[1:], strict=True):
            taken = np.asarray(share / np.maximum(shares[0], 1e-6), np.float32)
            for label, values in found.items():
                paint(values, taken, shares[0] if label == shape.tissue else 0)
        return found

    def volumes_ml(self) -> dict[str, float]:
        whole = self.tumour[0]
        step_mm = float(whole.radii_mm.max()) / 45
        shape = np.ceil(2 * whole.radii_mm[::-1] / step_mm + 4).astype(int).tolist()
        grid = Grid.axial(shape, (step_mm,) * 3, whole.centre_mm - whole.radii_mm - 2 * step_mm)
        shares = self.habitat_shares(grid)
        return {name: float(s.sum(dtype=float)) * step_mm**3 / 1000 for name, s in shares.items()}


def texture(grid: Grid, turn: int) -> Values:
    """A ripple of standard deviation 1 that is the same at the same place on every grid."""
    x, y, z = np.roll(positions_mm(grid), turn, axis=0)
    return np.asarray(np.sin(x / 4.1 + y / 6.7) + np.sin(y / 3.3 - z / 5.9 + turn), np.float32)


def draw_anatomy(seed: int, *, scale: float = 1.0) -> Anatomy:
    """Draw a thigh and its tumour at random.

    At `scale` 1 the tumour holds about 190 mL. Each tissue spans its usual range.
    """
    uniform = np.random.default_rng([seed, 0]).uniform

    def lean(
        adc: tuple[float, float], ef: tuple[float, float], t2: float, t1: float
    ) -> TissueProperties:
        return TissueProperties(uniform(*adc) * 1e-3, uniform(0, 0.1), uniform(*ef), t2, t1)

    def shape(tissue: str, centre: tuple[float, ...], radii: tuple[float, ...]) -> TissueEllipsoid:
        return TissueEllipsoid(tissue, scale * np.array(centre), scale * np.array(radii))

    def habitat(
        tissue: str, offset: tuple[float, ...], radii: tuple[float, ...]
    ) -> TissueEllipsoid:
        centre = np.add((14, -12, 0), offset) + uniform(-2, 2, 3)
        return shape(tissue, tuple(centre), tuple(np.multiply(radii, uniform(0.92, 1.08, 3))))

    tissues = {
        "skin fat": TissueProperties(0.3e-3, 0.92, 0.02, 820, 70),
        "muscle": TissueProperties(1.45e-3, 0.04, 0.08, 230, 380),
        "bone": TissueProperties(0.3e-3, 0.3, 0, 30, 30),
        "vessel": TissueProperties(2.5e-3, 0.02, 0.55, 120, 330),
        "enhancing": lean((0.7, 1.3), (0.27, 0.55), uniform(450, 650), uniform(340, 440)),
        "non-enhancing": lean((0.7, 1.3), (-0.03, 0.12), uniform(380, 560), uniform(340, 440)),
        "necrotic": lean((2.0, 2.8), (-0.03, 0.08), uniform(900, 1200), uniform(240, 340)),
        "fat": TissueProperties(
            uniform(0.1, 0.6) * 1e-3, uniform(0.72, 0.95), 0.02, 780, uniform(70, 130)
        ),
        "novel": TissueProperties(
            uniform(2.0, 2.7) * 1e-3, uniform(0.4, 0.5), uniform(0.5, 0.65), 700, 260
        ),
    }
    limb = (
        shape("skin fat", (0, 0, 0), (76, 70, 330)),
        shape("muscle", (0, 2, 0), (66, 59, 260)),
        shape("skin fat", (-8, 38, 10), (34, 3, 50)),
        shape("bone", (-36, 12, 0), (13, 12, 300)),
        shape("skin fat", (-36, 12, 0), (8, 7, 280)),
        shape("vessel", (30, 36, 0), (4, 4, 200)),
    )
    tumour = (
        shape("enhancing", (14, -12, 0), tuple(np.multiply((36, 32, 40), uniform(0.95, 1.05, 3)))),
        habitat("non-enhancing", (-17, 9, 0), (19, 20, 27)),
        habitat("necrotic", (3, -3, 2), (18, 16, 22)),
        habitat("fat", (22, 15, -4), (18, 17, 24)),
        habitat("novel", (-10, -22, 2), (15, 14, 19)),
    )
    return Anatomy(tissues, limb, tumour, scale)


def treated(anatomy: Anatomy) -> Anatomy:
    """The anatomy after radiotherapy: much the same size, less enhancing, with a higher ADC."""
    growth = {"enhancing": 0.97, "non-enhancing": 1.25, "necrotic": 1.35}
    tumour = tuple(
        replace(shape, radii_mm=shape.radii_mm * growth.get(shape.tissue, 1))
        for shape in anatomy.tumour
    )
    tissues = {
        name: replace(tissue, adc_mm2_s=tissue.adc_mm2_s * 1.12) if "enhancing" in name else tissue
        for name, tissue in anatomy.tissues.items()
    }
    return replace(anatomy, tumour=tumour, tissues=tissues)
