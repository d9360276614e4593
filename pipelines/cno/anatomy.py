"""A child's legs on STIR, as a function of position, so that any pose can be scanned exactly.

A leg's coordinates are in mm from the middle of its knee, along the patient's axes. Muscle is 1.
"""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from pipelines.arrays import Floats, Values
from pipelines.cno.method.rule import ball_radius_mm
from pipelines.imaging import Grid, Volume
from pipelines.phantoms import positions_mm, with_rician_noise

Side = Literal["left", "right"]

KNEES_MM: dict[Side, Floats] = {"right": np.array([-64.0, 0, 0]), "left": np.array([64.0, 0, 0])}
_LEVELS_MM = [-330, -290, -130, -60, -22, 0, 25, 70, 130, 330]
_SKIN_RADII_MM = [31, 29, 47, 43, 44, 45, 46, 47, 53, 64]
_BONE_RADII_MM = [17, 13, 12.5, 15, 28, 27, 30, 17, 13.5, 13.5]
_FAT, MARROW, _CORTEX, _PHYSIS, _FLUID, _UNSUPPRESSED_FAT = 0.55, 0.9, 0.25, 2.5, 5.5, 4.0
_VESSELS = 7
_SLICE_SAMPLES = 3


@dataclass(frozen=True)
class Oedema:
    """One patch of marrow oedema in a phantom."""

    side: Side
    centre_mm: tuple[float, float, float]
    volume_ml: float
    ratio: float
    """Its signal over normal marrow's. Real oedema has 1.2 to 2.4."""
    flatness: float = 1.0
    """Its width over its height along the bone. Real oedema is often a band."""


@dataclass(frozen=True, kw_only=True)
class ScanConditions:
    """All that differs between two scans of one child."""

    seed: int
    oedema: tuple[Oedema, ...] = ()
    growth: float = 1.0
    table_mm: Floats = field(default_factory=lambda: np.zeros(3))
    effusion_mm: float = 2.0
    failed_suppression: bool = False
    noise: float = 0.1


def place_oedema(rng: np.random.Generator, volume_ml: float, ratios: tuple[float, float]) -> Oedema:
    """Place a lesion in a femur or tibia: a band under the joint or growth plate, or a patch."""
    kind = rng.integers(3)
    level = rng.choice([-1, 1]) * (10, rng.uniform(33, 45), rng.uniform(33, 150))[kind]
    flatness = rng.uniform(1.8, 3) if kind < 2 else 1.0
    radius_mm = ball_radius_mm(volume_ml * flatness)
    room = np.interp(level, _LEVELS_MM, _BONE_RADII_MM) - 4 - radius_mm
    across, deep = rng.uniform(-0.6, 0.6, 2) * max(room, 0)
    side: Side = "left" if rng.random() < 0.5 else "right"
    centre_mm = (float(across), float(deep), float(level))
    return Oedema(side, centre_mm, volume_ml, rng.uniform(*ratios), flatness)


def leg_pose(visit: ScanConditions, side: Side) -> tuple[Floats, Floats]:
    """The matrix and the knee's position that take a leg's coordinates to the scanner's."""
    rng = np.random.default_rng([visit.seed, side == "left"])
    turn = Rotation.from_rotvec(rng.uniform(-1, 1, 3) * [3, 3, 10], degrees=True).as_matrix()
    knee_mm = KNEES_MM[side] * visit.growth + rng.uniform(-1, 1, 3) * [7, 6, 10]
    return turn * visit.growth, knee_mm + visit.table_mm


def scan_legs(child: int, visit: ScanConditions, grid: Grid, *, thickness_mm: float) -> Volume:
    """Scan one station, with its own gain, shading and noise."""
    rng = np.random.default_rng([visit.seed, int(abs(grid.origins_mm[0].sum()))])
    points = np.moveaxis(positions_mm(grid), 0, -1)
    signal = np.zeros(grid.shape, dtype=np.float32)
    depths_mm = ((np.arange(_SLICE_SAMPLES) + 0.5) / _SLICE_SAMPLES - 0.5) * thickness_mm
    for side in KNEES_MM:
        matrix, knee_mm = leg_pose(visit, side)
        back = np.linalg.inv(matrix).T.astype(np.float32)
        own = (points - knee_mm.astype(np.float32)) @ back
        reach_mm = np.interp(own[..., 2], _LEVELS_MM, _SKIN_RADII_MM) + thickness_mm
        near = own[..., 0] ** 2 + own[..., 1] ** 2 < reach_mm**2
        steps = np.outer(depths_mm, grid.normal @ back).astype(np.float32)
        samples = _tissue(child, visit, side, (own[near] + steps[:, None]).reshape(-1, 3))
        signal[near] = np.maximum(signal[near], samples.reshape(len(steps), -1).mean(axis=0))
    signal = ndimage.gaussian_filter(signal, (0, 0.5, 0.5))
    return Volume(as_acquired(signal, rng, noise=visit.noise) * np.float32(100), grid)


def as_acquired(signal: Values, rng: np.random.Generator, *, noise: float) -> Values:
    """`signal` under a random shading of up to ±30%, with Rician noise and a random gain."""
    axes = np.ix_(*(np.linspace(-1, 1, size, dtype=np.float32) for size in signal.shape))
    shading = np.zeros(signal.shape, dtype=np.float32)
    for first, second in zip(axes, (*axes[1:], axes[0]), strict=True):
        slope, curve, twist = rng.uniform(-1, 1, 3).tolist()
        shading += slope * first + curve * (first**2 - 0.5) + twist * first * second
    shading *= rng.uniform(0.15, 0.3) / np.abs(shading).max()
    magnitude = with_rician_noise(signal * np.exp(shading), noise, rng)
    return magnitude * np.float32(rng.uniform(0.6, 1.7))


def _tissue(child: int, visit: ScanConditions, side: Side, points: Values) -> Values:
    build = np.random.default_rng([child, side == "left"])
    today = np.random.default_rng([visit.seed, side == "left", 1])
    x, y, z = np.ascontiguousarray(points.T)
    # Whatever depends only on the level is looked up, at half-millimetre steps.
    levels = np.arange(-700, 700, 0.5, dtype=np.float32)
    level = np.clip((z + 700) * 2, 0, len(levels) - 1).astype(np.intp)
    skin = np.interp(levels, _LEVELS_MM, _SKIN_RADII_MM).astype(np.float32)
    bone = np.interp(levels, _LEVELS_MM, _BONE_RADII_MM).astype(np.float32)[level]
    radius = np.hypot(x, y)
    depth = skin[level] - radius
    lattice = ndimage.gaussian_filter(build.standard_normal((48, 48, 128), dtype=np.float32), 1.5)
    cells = ((points * np.array([0.4, 0.4, 0.15], "f4") + 1024).astype(np.intp) % lattice.shape).T
    grain = lattice[tuple(cells)] / lattice.std()

    signal = 1 + 0.07 * grain + 0.35 * (np.abs(grain - 0.8) < 0.15).astype(np.float32)
    fat = (depth > 1.5) & (depth < build.uniform(6, 11))
    signal[fat] = _FAT + 0.06 * grain[fat]
    in_bone = (radius < bone) & (np.abs(z) > 2.5)
    marrow = in_bone & (radius < bone - np.clip(55 / bone, 1.5, 4)) & (np.abs(z) > 4)
    signal[in_bone] = _CORTEX
    signal[marrow] = MARROW + 0.08 * grain[marrow]
    for lesion in visit.oedema:
        if lesion.side == side:
            offsets_mm = (points[marrow] - lesion.centre_mm) * [1, 1, lesion.flatness]
            away = np.linalg.norm(offsets_mm, axis=1)
            away /= ball_radius_mm(lesion.volume_ml * lesion.flatness)
            # It fades out over half its radius, along an uneven border.
            share = np.clip(0.5 + 2 * (1 - away) + 0.12 * grain[marrow], 0, 1) * (away < 1.5)
            signal[marrow] *= 1 + share * (lesion.ratio - 1)
    signal[in_bone & (np.abs(np.abs(z) - 24 + 2 * np.sin(x / 7 + y / 11)) < 1.3)] = _PHYSIS
    pouch = (y < -0.6 * radius) & (z > 0) & (z < 55) & (radius > bone + 1)
    joint = (radius < bone) & (np.abs(z) < 1.5)
    signal[joint | (pouch & (radius < bone + 1 + visit.effusion_mm))] = _FLUID
    for vessel in range(_VESSELS):
        angle = build.uniform(0, 2 * np.pi) + 0.25 * np.sin(levels / build.uniform(25, 60))
        away = skin - (5 if vessel % 2 else 13)
        centre_x, centre_y = (away * np.cos(angle))[level], (away * np.sin(angle))[level]
        lumen = (x - centre_x) ** 2 + (y - centre_y) ** 2 < build.uniform(1.5, 3) ** 2
        # Flow differs from day to day, so a vessel can be bright in one scan and dark in the next.
        signal[lumen & ~in_bone] = today.uniform(0.7, 5)
    if visit.failed_suppression:
        angle = today.uniform(0, 2 * np.pi)
        centre = [60 * np.cos(angle), 60 * np.sin(angle), today.uniform(-170, 170)]
        off = np.exp(-((np.linalg.norm(points - centre, axis=1) / today.uniform(35, 55)) ** 4))
        signal += (fat | marrow) * off * _UNSUPPRESSED_FAT
    signal[depth < 0] = 0
    return np.asarray(signal, dtype=np.float32)
