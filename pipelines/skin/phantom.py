"""A synthetic capture: drawn tiles, with measurements taken from the drawings."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from pipelines.arrays import Floats, Indices
from pipelines.phantoms import PhantomStudy
from pipelines.skin.encoding import CaptureWriter
from pipelines.skin.lesions import Lesions
from pipelines.skin.method.body import BODY
from pipelines.skin.tiles import Tile
from pipelines.skin.vocabulary import MEASURE_NAMES, REGIONS, TILE_MM, BodyLocation

_SIDE_PX = 120
_PIXEL_MM = TILE_MM / _SIDE_PX
_Y_MM, _X_MM = (np.indices((_SIDE_PX, _SIDE_PX)) - (_SIDE_PX - 1) / 2) * _PIXEL_MM
_LINEAR_RGB_FROM_XYZ = np.array(
    [[3.2406, -1.5372, -0.4986], [-0.9689, 1.8758, 0.0415], [0.0557, -0.2040, 1.0570]]
)
_WHITE_XYZ = np.array([0.9505, 1.0, 1.089])


def write_phantom(folder: Path, seed: int, *, count: int = 40) -> dict[str, Any]:
    """Write one capture, and return its truth.

    The truth's `label` lists the malignant lesions, as a sheet for `train` does.
    """
    site = f"Phantom site {'ABC'[seed % 3]}"
    lesions, tiles, malignant = draw_capture(seed, count)
    visit = PhantomStudy(
        f"PHANTOM-SKIN-{seed}-{count}",
        description="Total-body photography phantom",
        institution=site,
        sex="M" if lesions.is_male[0] else "F",
    )
    born = visit.started.year - int(lesions.age_years[0])
    study = {element.keyword: str(element.value) for element in visit.dataset()}
    study |= {"PatientBirthDate": f"{born}0101", "Manufacturer": ""}
    CaptureWriter(study, visit.started).write(folder, lesions, tiles)
    return {"label": " ".join(malignant), "site": site, "lesions": count, "malignant": malignant}


def draw_capture(seed: int, count: int) -> tuple[Lesions, list[Tile], list[str]]:
    """One patient's lesions and their tiles, and the ids of the one or two malignant ones."""
    random = np.random.default_rng(seed)
    skin = np.array([random.uniform(48, 68), random.uniform(13, 18), random.uniform(24, 30)])
    ids = np.array([f"L{number:04}" for number in range(1, count + 1)])
    malignant = random.choice(ids, min(count, 1 + seed % 2), replace=False).tolist()
    drawn = [_draw(random, skin, is_malignant=lesion in malignant) for lesion in ids]
    positions_mm, places, _ = scatter_over_body(np.random.default_rng([seed, 1]), count)
    for (_, values), position in zip(drawn, positions_mm, strict=True):
        values |= zip("xyz", position, strict=True)
    lesions = Lesions(
        ids=ids,
        captures=np.full(count, f"phantom {seed}"),
        age_years=np.full(count, float(random.integers(35, 80))),
        is_male=np.full(count, float(random.integers(2))),
        places=np.array(places, dtype=object),
        measures=np.array([[values[name] for name in MEASURE_NAMES] for _, values in drawn]),
    )
    return lesions, [tile for tile, _ in drawn], sorted(malignant)


def scatter_over_body(
    random: np.random.Generator, count: int
) -> tuple[Floats, list[BodyLocation], Indices]:
    """Positions on the standard body, their names, and their parts by number."""
    shares = np.array([1.2, 11, *[1.2, 0.6, 1.2, 1.4] * 2])
    parts = random.choice(len(BODY), count, p=shares / shares.sum())
    positions_mm, places = np.empty((count, 3)), []
    for row, part in enumerate(BODY[number] for number in parts):
        is_torso, turn = part.name == "Torso", random.uniform(0, 2 * np.pi)
        (centre,), (radius,) = part.along(random.uniform(0, 1, 1))
        across = np.cross(np.subtract(*part.ends_mm), (0, 0, 1))
        around = np.cos(turn) * across / np.linalg.norm(across) + (0, 0, np.sin(turn))
        positions_mm[row] = centre + radius * around * (1, 1, 0.6 if is_torso else 1)
        positions_mm[row, 1] += is_torso * random.uniform(-90, 130)
        name = f"Torso {'Back' if np.sin(turn) > 0 else 'Front'}" if is_torso else part.name
        places.append(BodyLocation(*REGIONS[name.partition(" - ")[0]], name))
    return positions_mm, places, parts


def _draw(
    random: np.random.Generator, skin: Floats, *, is_malignant: bool
) -> tuple[Tile, dict[str, float]]:
    """A cancer is larger, redder, more ragged and more mottled than a naevus."""
    radius_mm = random.uniform(2.8, 4.2) if is_malignant else 1.2 + random.gamma(2, 0.2)
    angles = np.linspace(-np.pi, np.pi, 90, endpoint=False)
    waves = np.arange(2, 7)[:, None]
    lobes = random.normal(0, 0.22 if is_malignant else 0.14, waves.shape) / (waves - 0.5)
    phases = random.uniform(0, 2 * np.pi, waves.shape)
    edge_mm = radius_mm * np.exp((lobes * np.cos(waves * angles + phases)).sum(axis=0))
    reach_mm = np.interp(np.arctan2(_Y_MM, _X_MM), angles, edge_mm, period=2 * np.pi)
    share = 0.5 + 0.5 * np.tanh((reach_mm - np.hypot(_Y_MM, _X_MM)) / 0.4)

    contrast = random.normal([-13, 10, -3] if is_malignant else [-11, 4, 2], [2, 1, 1])
    mottling = 1 + (0.55 if is_malignant else 0.15) * _blotches(random, 12)
    lab = skin + (share * mottling)[..., None] * contrast
    lab += _blotches(random, 20)[..., None] * [1.4, -0.5, -0.4]
    lab += _blotches(random, 70)[..., None] * [1.6, 0, 0]
    jpeg = io.BytesIO()
    Image.fromarray(_srgb(lab)).save(jpeg, "JPEG")

    values = _shape(edge_mm, angles) | _colour(lab[share > 0.5], lab[share < 0.01])
    values["nevi_confidence"] = 100 * random.beta(*((0.3, 8) if is_malignant else (1.5, 0.8)))
    return Tile(jpeg.getvalue()), values


def _blotches(random: np.random.Generator, across: int) -> Floats:
    coarse = Image.fromarray(random.standard_normal((across, across), dtype=np.float32))
    return np.asarray(coarse.resize((_SIDE_PX, _SIDE_PX), Image.Resampling.BICUBIC), dtype=float)


def _srgb(lab: Floats) -> Any:
    """CIELAB under D65, without the straight part near black, which skin does not reach."""
    roots = (lab[..., :1] + 16) / 116 + lab[..., [1, 0, 2]] * [1 / 500, 0, -1 / 200]
    linear = np.clip(roots**3 * _WHITE_XYZ @ _LINEAR_RGB_FROM_XYZ.T, 0.0032, 1)
    return np.rint(255 * (1.055 * linear ** (1 / 2.4) - 0.055)).astype(np.uint8)


def _shape(edge_mm: Floats, angles: Floats) -> dict[str, float]:
    outline = edge_mm * np.exp(1j * angles)
    perimeter_mm = np.abs(outline - np.roll(outline, 1)).sum() * 1.1
    area_mm2 = np.pi * np.mean(edge_mm**2)
    opposite_mm = np.roll(edge_mm, len(edge_mm) // 2)
    longest_mm, shortest_mm = (edge_mm + opposite_mm).max(), (edge_mm + opposite_mm).min()
    asymmetry = 0.12 + np.mean(np.abs(edge_mm - opposite_mm)) / edge_mm.mean()
    jaggedness = perimeter_mm**2 / area_mm2
    return {
        "majorAxisMM": longest_mm,
        "minorAxisMM": shortest_mm,
        "areaMM2": area_mm2,
        "perimeterMM": perimeter_mm,
        "area_perim_ratio": jaggedness,
        "eccentricity": np.sqrt(1 - (shortest_mm / longest_mm) ** 2),
        "symm_2axis": asymmetry,
        "symm_2axis_angle": np.degrees(angles[edge_mm.argmax()]) % 180,
        "norm_border": min(10, jaggedness / 10 + 5 * asymmetry),
    }


def _colour(inside: Floats, outside: Floats) -> dict[str, float]:
    values: dict[str, float] = {}
    for suffix, (light, red, yellow) in (("", inside.mean(axis=0)), ("ext", outside.mean(axis=0))):
        chroma, hue = np.hypot(red, yellow), np.degrees(np.arctan2(yellow, red))
        names = (name + suffix for name in "LABCH")
        values |= zip(names, (light, red, yellow, chroma, hue), strict=True)
    values |= {f"delta{name}": values[name] - values[f"{name}ext"] for name in "LAB"}
    contrast, irregularity = np.hypot(values["deltaL"], values["deltaB"]), inside.std(axis=0).mean()
    return values | {
        "deltaLB": contrast,
        "deltaLBnorm": 52 * contrast / (values["Lext"] + 16),
        "stdL": inside[:, 0].std(),
        "stdLExt": outside[:, 0].std(),
        "color_std_mean": 0.6 * irregularity,
        "radial_color_std_max": 0.6 * irregularity,
        "norm_color": min(10, 1.8 * irregularity),
    }
