"""A synthetic thigh with a fatty tumour, on T1-weighted MRI from one of three sites."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from pipelines.arrays import Floats, Values
from pipelines.imaging import Grid, Kind, Mask, Volume
from pipelines.phantoms import (
    Image,
    PhantomStudy,
    Vendor,
    bias_field,
    ellipsoid,
    paint,
    positions_mm,
    smooth_noise,
    with_rician_noise,
)
from pipelines.phantoms.annotations import caliper_across, write_presentation_state, write_rtstruct

Label = Literal["lipoma", "alt"]

_FIELD_MM = 200
_SLICES, _SLICE_MM = 36, 5.0
_FEMUR_MM = (-26.0, 6.0, 0.0)
_ENDLESS_MM = 3000


@dataclass(frozen=True)
class MrScanner:
    """One phantom site's scanner.

    Signals are relative to fat.
    """

    name: str
    vendor: Vendor
    fat_signal: float
    muscle: float
    noise: float
    shading: float


SITES = (
    MrScanner("Site A", Vendor.SIEMENS, 900, muscle=0.3, noise=0.015, shading=0.15),
    MrScanner("Site B", Vendor.GE, 2400, muscle=0.38, noise=0.03, shading=0.3),
    MrScanner("Site C", Vendor.PHILIPS, 1400, muscle=0.25, noise=0.045, shading=0.2),
)


@dataclass(frozen=True)
class Thigh:
    """A painted thigh, with its tumour and the truth about it."""

    volume: Volume
    tumour: Mask
    label: Label
    site: MrScanner


def write_phantom(
    folder: Path,
    seed: int,
    *,
    label: Label | None = None,
    nodule: bool = False,
    superficial: bool = False,
    drawn: Literal["outline", "mark", "nothing"] = "outline",
    matrix: int = 160,
) -> dict[str, Any]:
    """Write one thigh study, and return its truth.

    A mark is a caliper labelled `coread alt`. See `paint_thigh` for the other options.
    """
    thigh = paint_thigh(seed, label=label, nodule=nodule, superficial=superficial, matrix=matrix)
    variant = [thigh.label * bool(label), "nodule" * nodule, "superficial" * superficial]
    study = PhantomStudy(
        f"PHANTOM-ALT-{seed}",
        description=" ".join(filter(None, [f"Phantom thigh {matrix}", *variant])),
        vendor=thigh.site.vendor,
        body_part="THIGH",
        laterality="L",
        institution=thigh.site.name,
    ).write(folder, [Image(thigh.volume, Kind.T1)])
    (stack,) = study.stacks
    if drawn == "outline":
        write_rtstruct(folder / "outline.dcm", stack, {"Lesion": thigh.tumour})
    elif drawn == "mark":
        caliper = caliper_across(thigh.tumour, "coread alt")
        write_presentation_state(folder / "mark.dcm", stack, [caliper])
    return {
        "label": thigh.label,
        "site": thigh.site.name,
        "volume_ml": thigh.tumour.volume_ml,
        "nodule": nodule,
    }


def paint_thigh(
    seed: int,
    *,
    label: Label | None = None,
    nodule: bool = False,
    superficial: bool = False,
    matrix: int = 160,
) -> Thigh:
    """Paint a thigh with one fatty tumour.

    ALTs tend to be larger, with thicker septa and more varied signal, but the two overlap.

    `nodule` puts non-fatty tissue in the tumour. A `superficial` tumour touches the subcutaneous
    fat, with only a thin capsule between them.
    """
    random = np.random.default_rng(seed)
    site = SITES[seed // 2 % len(SITES)]
    label = label or ("alt" if seed % 2 else "lipoma")
    pixel_mm = _FIELD_MM / matrix
    corner_mm = (pixel_mm - _FIELD_MM) / 2
    origin_mm = (corner_mm, corner_mm, -_SLICE_MM * (_SLICES - 1) / 2)
    grid = Grid.axial((_SLICES, matrix, matrix), (_SLICE_MM, pixel_mm, pixel_mm), origin_mm)
    values = _limb(grid, site, random)

    radius_mm = float(np.clip(random.lognormal(np.log(25 if label == "alt" else 17), 0.25), 9, 34))
    radii_mm = radius_mm * np.array([1, random.uniform(0.7, 1), random.uniform(1.1, 1.8)])
    x_mm = 84 - radius_mm if superficial else random.uniform(radius_mm - 8, 66 - radius_mm)
    centre_mm = np.array([x_mm, *random.uniform(-8, 8, 2)])
    box = _box_around(grid, centre_mm, 1.4 * radii_mm)
    near = grid.cropped(box)
    offsets = (np.moveaxis(positions_mm(near), 0, -1) - centre_mm) / radii_mm
    reach = np.linalg.norm(offsets, axis=-1) + 0.05 * smooth_noise(near, 0.6 * radius_mm, random)
    depth_mm = ((1 - reach) * radius_mm).astype(np.float32)
    tissue = _tumour_tissue(near, site, label, random)
    if nodule:
        paint(
            tissue, ellipsoid(near, centre_mm + 0.25 * radii_mm, 0.5 * radius_mm), 1.2 * site.muscle
        )
    paint(values[box], np.clip(0.5 + depth_mm / pixel_mm, 0, 1), tissue)
    paint(values[box], 0.4 * np.exp(-np.square(depth_mm / pixel_mm + 0.5)), site.muscle)

    values *= bias_field(grid, random, strength=site.shading) * np.float32(site.fat_signal)
    values = with_rician_noise(values, site.noise * site.fat_signal, random)
    tumour = Mask.of(depth_mm > 0, grid, tuple(span.start for span in box))
    return Thigh(Volume(values, grid), tumour, label, site)


def _limb(grid: Grid, site: MrScanner, random: np.random.Generator) -> Values:
    def cylinder(centre_mm: tuple[float, ...], x_mm: float, y_mm: float) -> Values:
        one_slice = grid.cropped(np.s_[:1, :, :])
        return ellipsoid(one_slice, centre_mm, (x_mm, y_mm, _ENDLESS_MM))

    values = np.zeros(grid.shape, np.float32)
    paint(values, cylinder((0, 0, 0), 92, 84), site.muscle)
    paint(values, cylinder((0, 0, 0), 90, 82), 1)
    # Fat lies between the muscles in sheets that run along the limb.
    sheets = np.exp(-np.square(smooth_noise(grid.cropped(np.s_[:1, :, :]), 16, random) / 0.05))
    muscle = site.muscle * (1 + 0.05 * smooth_noise(grid, 4, random)) + 0.35 * sheets
    paint(values, cylinder((0, 0, 0), 74, 66), muscle.astype(np.float32))
    paint(values, cylinder(_FEMUR_MM, 14, 14), 0.05)
    paint(values, cylinder(_FEMUR_MM, 8, 8), 0.9)
    return values


def _tumour_tissue(
    grid: Grid, site: MrScanner, label: Label, random: np.random.Generator
) -> Values:
    atypia = float(np.clip(random.normal(0.62 if label == "alt" else 0.25, 0.22), 0, 1))
    tissue = np.asarray(1 - 0.1 * atypia * np.abs(smooth_noise(grid, 5, random)), np.float32)
    septa = np.exp(-np.square(smooth_noise(grid, 9, random) / (0.03 + 0.1 * atypia)))
    paint(tissue, (0.15 + 0.6 * atypia) * septa, site.muscle)
    return tissue


def _box_around(grid: Grid, centre_mm: Floats, radii_mm: Floats) -> tuple[slice, ...]:
    ends = np.clip(grid.to_index([centre_mm - radii_mm, centre_mm + radii_mm]), 0, grid.shape)
    return tuple(map(slice, *ends.round().astype(int).tolist()))
