"""Synthetic studies of a sarcoma before and after radiotherapy, each series on its own grid."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pipelines.arrays import Values
from pipelines.habitat.anatomy import Anatomy, TissueProperties, draw_anatomy, texture, treated
from pipelines.habitat.habitats import TISSUES
from pipelines.habitat.method.maps import fit_adc
from pipelines.imaging import Grid, Kind, Mask, Study, Volume
from pipelines.phantoms import (
    Image,
    PhantomStudy,
    Series,
    Vendor,
    positions_mm,
    with_rician_noise,
    write_rtstruct,
)

BASELINE = datetime(2026, 1, 15, 9)
FOLLOW_UP = BASELINE + timedelta(weeks=10)
_DRAWN = timedelta(hours=2)
_FIELD_OF_VIEW_MM = np.array([112, 160, 168])
_REGION_MM = 12

Signal = Callable[[TissueProperties, Values], ArrayLike]
"""Of a tissue, given the ripple that varies it from place to place."""


@dataclass(frozen=True, kw_only=True)
class HabitatProtocol:
    """How a phantom is scanned.

    Spacings are in array order.
    """

    t2_mm: tuple[float, float, float] = (4.0, 1.0, 1.0)
    diffusion_mm: tuple[float, float, float] = (5.0, 2.2, 2.2)
    dixon_mm: tuple[float, float, float] = (3.5, 1.6, 1.6)
    t1_mm: tuple[float, float, float] = (3.0, 1.4, 1.4)
    b_values: tuple[float, ...] = (50, 600, 900)
    scanner_adc: bool = False
    """Write the ADC map in place of the b-values."""
    delay_s: float = 240
    post_gain: float = 1.0
    noise: float = 18.0
    """Against a muscle signal of 230 on T2 and 380 on T1; diffusion is averaged, and has half."""
    motion_mm: Mapping[str, tuple[float, float, float]] = field(default_factory=dict)
    """How far the patient has moved during `diffusion`, `dixon`, `pre` or `post`."""
    enhanced: bool = False


class _Scan:
    def __init__(
        self, anatomy: Anatomy, protocol: HabitatProtocol, name: str, random: np.random.Generator
    ) -> None:
        self.anatomy, self.random, self.noise = anatomy, random, protocol.noise
        spacing_mm = np.array(getattr(protocol, f"{'t1' if name in ('pre', 'post') else name}_mm"))
        shape = np.ceil(_FIELD_OF_VIEW_MM * anatomy.scale / spacing_mm).astype(int)
        origin_mm = ((1 - shape) / 2 * spacing_mm)[::-1]
        self.grid = Grid.axial(shape.tolist(), tuple(spacing_mm), origin_mm)
        moved_mm = origin_mm - protocol.motion_mm.get(name, (0, 0, 0))
        seen = Grid.axial(shape.tolist(), tuple(spacing_mm), moved_mm)
        self.shares, self.ripple = anatomy.shares(seen), texture(seen, int(name == "diffusion"))
        self.coil = 1 - positions_mm(self.grid)[1] / np.float32(600 * anatomy.scale)

    def volume(self, signal: Signal, *, quiet: float = 1.0, gain: float = 1.0) -> Volume:
        values = {name: signal(one, self.ripple) for name, one in self.anatomy.tissues.items()}
        clean = self.anatomy.image(self.shares, values) * self.coil
        noisy = with_rician_noise(clean, self.noise * quiet, self.random)
        return Volume(noisy * np.float32(gain), self.grid)


def write_visit(
    folder: Path, study: PhantomStudy, anatomy: Anatomy, protocol: HabitatProtocol, *, seed: int = 0
) -> Study:
    """Write one study's images, of which the first stack is the T2."""
    random = np.random.default_rng([seed, study.started.toordinal()])
    t2, diffusion, dixon, pre, post = (
        _Scan(anatomy, protocol, name, random)
        for name in ("t2", "diffusion", "dixon", "pre", "post")
    )

    def weighted(b: float) -> Signal:
        return lambda tissue, ripple: (
            tissue.t2
            * (1 - tissue.fat_fraction)
            * np.exp(-b * tissue.adc_mm2_s * (1 + 0.07 * ripple))
        )

    def enhanced(tissue: TissueProperties, ripple: Values) -> Values:
        fraction = tissue.enhancement_fraction * (1 + 0.1 * ripple)
        return np.asarray(tissue.t1 * (1 + fraction) / (1 - fraction))

    dwi = [
        Image(diffusion.volume(weighted(b), quiet=0.5), Kind.DWI, b_value=b, fat_suppressed=True)
        for b in protocol.b_values
    ]
    if protocol.scanner_adc:
        adc = fit_adc([image.volume.values for image in dwi], protocol.b_values)
        dwi = [Image(Volume(adc, diffusion.grid), Kind.ADC)]
    water = dixon.volume(lambda t, _: (t.t1 + 500 * t.fat_fraction) * (1 - t.fat_fraction))
    fat = dixon.volume(lambda t, _: (t.t1 + 500 * t.fat_fraction) * t.fat_fraction)
    before = pre.volume(lambda tissue, _: tissue.t1)
    after = post.volume(enhanced, gain=protocol.post_gain)
    # The fifth series starts 25 minutes in; its images follow the injection by the delay.
    injected = study.started + timedelta(minutes=25, seconds=-protocol.delay_s)
    series = [
        Series([Image(t2.volume(lambda t, ripple: t.t2 * (1 + 0.04 * ripple)), Kind.T2)]),
        Series(dwi),
        Series([Image(water, Kind.WATER), Image(fat, Kind.FAT)]),
        Series([Image(before, Kind.T1, fat_suppressed=True)], description="T1 FS pre"),
        Series(
            [Image(after, Kind.T1, fat_suppressed=True)],
            description="T1 FS post",
            contrast=True,
            attributes={}
            if protocol.enhanced
            else {"ContrastBolusStartTime": f"{injected:%H%M%S}"},
        ),
    ]
    return study.write(folder, [replace(one, enhanced=protocol.enhanced) for one in series])


def write_outlined(
    folder: Path, study: PhantomStudy, anatomy: Anatomy, protocol: HabitatProtocol, *, seed: int = 0
) -> Study:
    """Write one study and an RTSTRUCT of the tumour on its T2, which the study returned lacks."""
    images = write_visit(folder, study, anatomy, protocol, seed=seed)
    t2, path = images.stacks[0], folder / f"{study.started:%Y%m%d}-outline.dcm"
    write_rtstruct(path, t2, {"GTV": tumour_mask(anatomy, t2.grid)}, created=study.started + _DRAWN)
    return images


def tumour_mask(anatomy: Anatomy, grid: Grid) -> Mask:
    """The true outline of the tumour on a grid."""
    return Mask.of(anatomy.tumour[0].share(grid) > 0.5, grid)


def training_regions(anatomy: Anatomy, grid: Grid) -> dict[str, Mask]:
    """A small square in the depth of each tissue."""
    from scipy.ndimage import uniform_filter

    size = np.maximum(np.rint(_REGION_MM / np.array(grid.spacing_mm)), 1).astype(int)
    box = tumour_mask(anatomy, grid).box
    shares, regions = anatomy.habitat_shares(grid.cropped(box)), {}
    for tissue in TISSUES:
        purity = uniform_filter(shares[tissue], size + 2, mode="constant")
        centre = np.add(np.unravel_index(purity.argmax(), purity.shape), [s.start for s in box])
        corner = centre - (0, size[1] // 2, size[2] // 2)
        regions[tissue] = Mask.of(np.ones((1, *size[1:]), bool), grid, tuple(corner.tolist()))
    return regions


def write_phantom(folder: Path, seed: int) -> dict[str, Any]:
    """Write two studies with the tumour outlined on T2, the first with regions to train on."""
    vendor = list(Vendor)[seed % len(Vendor)]
    first = PhantomStudy(
        f"PHANTOM-HABITAT-{seed}",
        started=BASELINE,
        description="Sarcoma phantom",
        vendor=vendor,
        body_part="THIGH",
        laterality="L",
        institution=f"Phantom site {vendor.name.title()}",
    )
    second = replace(first, started=FOLLOW_UP)
    before = draw_anatomy(seed)
    after = treated(before)
    t2 = write_outlined(folder, first, before, HabitatProtocol(), seed=seed).stacks[0]
    regions = training_regions(before, t2.grid)
    write_rtstruct(
        folder / f"{BASELINE:%Y%m%d}-regions.dcm", t2, regions, created=BASELINE + _DRAWN
    )
    write_outlined(folder, second, after, HabitatProtocol(), seed=seed)
    return {
        "site": first.institution,
        "study_uid": second.uid,
        "prior_study_uid": first.uid,
        "volumes_ml": after.volumes_ml(),
        "prior_volumes_ml": before.volumes_ml(),
    }
