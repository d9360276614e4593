"""Two whole-leg STIR studies of one synthetic child, with everything but the disease redrawn."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np

from pipelines.cno.anatomy import MARROW, Oedema, ScanConditions, leg_pose, place_oedema, scan_legs
from pipelines.imaging import Grid, Kind, Study
from pipelines.phantoms import Image, PhantomStudy, Vendor

LABELS = ("improved", "worse", "stable")
_VENDORS = (Vendor.SIEMENS, Vendor.GE, Vendor.PHILIPS)
_FIRST_VISIT = datetime(2025, 7, 1, 9)
_FIELD_MM = (230.0, 270.0)


def write_phantom(folder: Path, seed: int) -> dict[str, Any]:
    """Write a child's two studies, and return the truth.

    Consecutive seeds take the three responses in turn.
    """
    rng = np.random.default_rng([seed, 7])
    label = LABELS[seed % 3]
    standing, changing = spread_oedema(rng, [rng.uniform(2, 4), rng.uniform(3, 6)])
    earlier = (standing, changing) if label == "improved" else (standing,)
    later = (standing, changing) if label == "worse" else (standing,)
    visits = [draw_visit(rng, earlier), draw_visit(rng, later, growth=rng.uniform(1, 1.04))]
    studies = [write_visit(folder, seed, number, visit) for number, visit in enumerate(visits)]
    change = {"improved": "resolved", "worse": "new"}.get(label)
    lesions = [(standing, "unchanged"), *([(changing, change)] if change else [])]
    return {
        "label": label,
        "site": studies[0].stacks[0].acquisition.institution,
        "prior_study_uid": studies[0].uid,
        "study_uid": studies[1].uid,
        "lesions": [
            {
                "side": lesion.side,
                "change": change,
                "volume_ml": lesion.volume_ml * visits[1].growth ** 3,
                "signal_ratio": lesion.ratio * MARROW,
                "centre_mm": position_mm(lesion, visits[1]),
            }
            for lesion, change in lesions
        ],
    }


def spread_oedema(
    rng: np.random.Generator, volumes_ml: Sequence[float], ratios: tuple[float, float] = (1.8, 2.4)
) -> list[Oedema]:
    """Place lesions so that none touches another."""
    lesions: list[Oedema] = []
    while len(lesions) < len(volumes_ml):
        new = place_oedema(rng, volumes_ml[len(lesions)], ratios)
        gaps_mm = [abs(new.centre_mm[2] - old.centre_mm[2]) for old in lesions]
        if min(gaps_mm, default=np.inf) > 35:
            lesions.append(new)
    return lesions


def draw_visit(
    rng: np.random.Generator, oedema: Sequence[Oedema], *, growth: float = 1
) -> ScanConditions:
    """Draw the conditions of one scan at random."""
    visit = ScanConditions(seed=int(rng.integers(2**31)), oedema=tuple(oedema), growth=growth)
    return replace(
        visit,
        table_mm=rng.uniform(-1, 1, 3) * [10, 20, 300],
        effusion_mm=rng.uniform(0.5, 4),
        failed_suppression=bool(rng.random() < 0.3),
        noise=rng.uniform(0.05, 0.12),
    )


def position_mm(lesion: Oedema, visit: ScanConditions) -> list[float]:
    """Where a lesion lies in the scanner's coordinates at one visit."""
    matrix, knee_mm = leg_pose(visit, lesion.side)
    return [float(value) for value in matrix @ lesion.centre_mm + knee_mm]


def write_visit(folder: Path, child: int, number: int, visit: ScanConditions) -> Study:
    """Write two overlapping coronal stations, whose matrix, slices and borders differ by visit."""
    rng = np.random.default_rng(visit.seed)
    pixel_mm, step_mm = rng.uniform(1.25, 1.6), rng.choice([4.4, 5.0, 5.5, 6.0])
    shape = (round(105 / step_mm), *(round(size / pixel_mm) for size in _FIELD_MM))
    steps_mm = np.array([[0, step_mm, 0], [0, 0, -pixel_mm], [pixel_mm, 0, 0]])
    planned_mm = visit.table_mm + rng.uniform(-1, 1, 3) * [4, 4, 30]
    images = []
    for level_mm in (100, -100):
        origin_mm = planned_mm + np.array([0, 0, level_mm]) - (np.array(shape) - 1) / 2 @ steps_mm
        grid = Grid.from_steps(shape, steps_mm, origin_mm)
        images.append(Image(scan_legs(child, visit, grid, thickness_mm=step_mm / 1.15), Kind.STIR))
    return study_of(child, number).write(folder, images)


def study_of(child: int, number: int) -> PhantomStudy:
    """The child's visit of that number, from 0."""
    site = child // 3 % 3
    return PhantomStudy(
        f"PHANTOM-CNO-{child}",
        started=_FIRST_VISIT + timedelta(days=182 * number),
        description="Whole-body MRI",
        vendor=_VENDORS[site],
        body_part="WHOLEBODY",
        institution=f"Phantom site {'ABC'[site]}",
        birth_date=date(2014, 3, 1),
    )
