"""A synthetic upper abdomen on CT, with outlined regions of the four classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from pipelines.arrays import Values
from pipelines.imaging import Grid, Kind, Mask, Volume
from pipelines.liver.classes import CLASSES
from pipelines.phantoms import (
    Image,
    PhantomStudy,
    Series,
    Vendor,
    ellipsoid,
    paint,
    smooth_noise,
    write_presentation_state,
    write_rtstruct,
)
from pipelines.regions import Mark, Shape, caliper_across

Phase = Literal["plain", "arterial", "portal"]

_FIELD_MM = (240, 320)
_SLICE_MM = 5.0
_PLACES_MM = ((-92, -18), (-88, 28), (-48, -42), (-48, 6))
_ENHANCEMENT_HU = {"plain": (0, 0), "arterial": (260, 8), "portal": (110, 50)}
"""Of blood, and of liver."""


@dataclass(frozen=True)
class CtScanner:
    """One phantom site's scanner."""

    name: str
    vendor: Vendor
    pixel_mm: float
    noise_hu: float


SITES = (
    CtScanner("Site A", Vendor.SIEMENS, pixel_mm=0.8, noise_hu=9),
    CtScanner("Site B", Vendor.GE, pixel_mm=0.9, noise_hu=11),
    CtScanner("Site C", Vendor.PHILIPS, pixel_mm=1.0, noise_hu=10),
)


@dataclass(frozen=True)
class Abdomen:
    """A painted abdomen, with its lesions."""

    volume: Volume
    regions: tuple[Mask, ...]
    liver_hu: float
    site: CtScanner


def write_phantom(
    folder: Path,
    seed: int,
    *,
    labels: Sequence[str] = (),
    drawn: Literal["outline", "ellipse", "caliper", "nothing"] = "outline",
    slices: int = 14,
) -> dict[str, Any]:
    """Write one CT study, and return its truth.

    Up to four regions, named "Lesion 1" and so on. Without `labels` the seed chooses one.
    """
    labels = labels or [CLASSES[seed % len(CLASSES)]]
    abdomen = paint_abdomen(seed, labels, slices=slices)
    study = PhantomStudy(
        f"PHANTOM-LIVER-{seed}",
        description=f"Phantom abdomen {slices} {'/'.join(label[:3] for label in labels)}",
        vendor=abdomen.site.vendor,
        body_part="ABDOMEN",
        institution=abdomen.site.name,
    ).write(folder, [Series([Image(abdomen.volume, Kind.CT)], description="Liver non-contrast")])
    (stack,) = study.stacks
    named = {f"Lesion {number}": mask for number, mask in enumerate(abdomen.regions, 1)}
    if drawn == "outline":
        write_rtstruct(folder / "outline.dcm", stack, named)
    elif drawn != "nothing":
        draw = ellipse_in if drawn == "ellipse" else caliper_across
        marks = [draw(mask, f"coread liver {name}") for name, mask in named.items()]
        write_presentation_state(folder / "mark.dcm", stack, marks)
    first = abdomen.regions[0]
    return {
        "label": labels[0],
        "site": abdomen.site.name,
        "volume_ml": first.volume_ml,
        "mean_hu": float(abdomen.volume.values[first.box][first.voxels].mean()),
        "liver_hu": abdomen.liver_hu,
    }


def ellipse_in(mask: Mask, label: str) -> Mark:
    """An ellipse mark just within the mask's middle slice."""
    index, row, column = np.add(mask.corner, (np.array(mask.voxels.shape) - 1) / 2)
    _, down, along = 0.45 * np.array(mask.voxels.shape)
    ends = [
        (row - down, column),
        (row + down, column),
        (row, column - along),
        (row, column + along),
    ]
    return Mark.on_slice(mask.grid, int(index), Shape.ELLIPSE, ends, label)


def paint_abdomen(
    seed: int,
    labels: Sequence[str],
    *,
    phase: Phase = "plain",
    slices: int = 14,
    liver_hu: float | None = None,
) -> Abdomen:
    """Paint an abdomen with lesions in its liver.

    Haemangioma and HCC draw their attenuation from one distribution: only texture differs.
    """
    random = np.random.default_rng(seed)
    site = SITES[seed // len(CLASSES) % len(SITES)]
    shape = (slices, *(round(size_mm / site.pixel_mm) for size_mm in _FIELD_MM))
    spacing_mm = (_SLICE_MM, site.pixel_mm, site.pixel_mm)
    grid = Grid.axial(shape, spacing_mm, ((1 - np.array(shape)) * spacing_mm / 2)[::-1])
    usual_hu = float(random.normal(58, 5))
    liver_hu = usual_hu if liver_hu is None else liver_hu
    blood_rise, liver_rise = _ENHANCEMENT_HU[phase]
    values = np.repeat(_section(grid, liver_hu + liver_rise, 42 + blood_rise), slices, axis=0)
    regions = []
    for label, place_mm in zip(labels, random.permutation(_PLACES_MM), strict=False):
        radii_mm = random.uniform(11, 18) * np.array([1, *random.uniform(0.8, 1, 2)])
        radii_mm[2] = min(radii_mm[2], (slices / 2 - 1) * _SLICE_MM)
        share = ellipsoid(grid, (*place_mm, 0), radii_mm)
        box = Mask.of(share, grid).box
        tissue = _tissue(label, grid.cropped(box), liver_hu + liver_rise, random)
        paint(values[box], share[box], tissue)
        regions.append(Mask.of(share > 0.5, grid))
    values += ct_noise(shape, site.noise_hu * random.uniform(0.85, 1.15), random)
    return Abdomen(Volume(np.rint(values), grid), tuple(regions), liver_hu, site)


def _section(grid: Grid, liver_hu: float, blood_hu: float) -> Values:
    one_slice = grid.cropped(np.s_[:1, :, :])
    values = np.full(one_slice.shape, -1000, np.float32)

    def organ(x_mm: float, y_mm: float, radii_mm: tuple[float, float], hu: float) -> None:
        centre_mm = (x_mm, y_mm, one_slice.origins_mm[0, 2])
        paint(values, ellipsoid(one_slice, centre_mm, (*radii_mm, 3000)), hu)

    organ(0, 0, (156, 116), -100)
    organ(0, 0, (146, 106), 45)
    organ(0, 0, (137, 97), -95)
    for angle in np.radians([*range(-50, 70, 22), *range(120, 240, 22)]):
        organ(141 * np.cos(angle), 101 * np.sin(angle), (4.5, 6), 500)
    organ(-76, 0, (55, 64), liver_hu)
    organ(-42, -52, (48, 38), liver_hu)
    organ(0, -74, (58, 20), liver_hu)
    organ(56, -32, (28, 22), 25)  # stomach
    organ(100, 28, (24, 30), 48 + 0.6 * (blood_hu - 42))  # spleen
    organ(52, 56, (20, 22), 32 + 0.8 * (blood_hu - 42))  # kidney
    organ(0, 62, (20, 18), 480)
    organ(0, 62, (17, 15), 160)
    organ(12, 28, (11, 11), blood_hu)
    return values


def _tissue(label: str, grid: Grid, liver_hu: float, random: np.random.Generator) -> Values:
    if label == "normal":
        level_hu, mottle_hu = liver_hu, random.uniform(0, 2)
    elif label == "cyst":
        level_hu, mottle_hu = random.uniform(2, 14), 0.0
    else:
        level_hu = random.normal(41, 4.5)
        mottle_hu = abs(random.normal(2.0 if label == "haemangioma" else 6.5, 1.6))
    return np.asarray(level_hu + mottle_hu * smooth_noise(grid, 1.6, random), np.float32)


def ct_noise(shape: tuple[int, ...], sd_hu: float, random: np.random.Generator) -> Values:
    """Noise that is alike in neighbouring pixels, as reconstruction makes it."""
    white = random.standard_normal(np.add(shape, (0, 1, 1)), dtype=np.float32)
    rows = white[:, 1:] + white[:, :-1]
    return np.asarray((rows[..., 1:] + rows[..., :-1]) * np.float32(sd_hu / 2))
