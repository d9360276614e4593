"""Places a capture's lesions on a standard body, whichever way the patient stood."""

from dataclasses import dataclass

import numpy as np

from pipelines.arrays import Flags, Floats
from pipelines.skin.lesions import Lesions
from pipelines.skin.vocabulary import ANTERIOR_TORSO, POSTERIOR_TORSO


@dataclass(frozen=True)
class BodyPart:
    """A tapering tube. x runs to the patient's right, y up from the floor and z backwards."""

    name: str
    ends_mm: tuple[tuple[float, float, float], tuple[float, float, float]]
    radii_mm: tuple[float, float]

    def along(self, shares: Floats) -> tuple[Floats, Floats]:
        """The centres and radii at shares of its length."""
        start, end = np.array(self.ends_mm)
        return start + shares[:, None] * (end - start), np.interp(shares, (0, 1), self.radii_mm)


def _limbs(side: str, sign: int) -> tuple[BodyPart, ...]:
    shoulder, elbow = (sign * 205, 1440, 70), (sign * 350, 1230, 60)
    hip, knee = (sign * 100, 880, 40), (sign * 195, 490, 50)
    return (
        BodyPart(f"{side} Arm - Upper", (shoulder, elbow), (68, 52)),
        BodyPart(f"{side} Arm - Lower", (elbow, (sign * 465, 910, -20)), (52, 38)),
        BodyPart(f"{side} Leg - Upper", (hip, knee), (98, 66)),
        BodyPart(f"{side} Leg - Lower", (knee, (sign * 265, 60, 100)), (68, 46)),
    )


BODY = (
    BodyPart("Head & Neck", ((0, 1560, -10), (0, 1690, -40)), (62, 92)),
    BodyPart("Torso", ((0, 1345, 45), (0, 990, 30)), (200, 185)),
    *_limbs("Left", -1),
    *_limbs("Right", 1),
)
"""In the scanner's pose, drawn around SLICE-3D's positions."""

_USUAL_HEIGHTS_MM = {
    "Head & Neck": 1592, "Torso Back Top Third": 1368, "Torso Back Middle Third": 1127,
    "Torso Back Bottom Third": 917, "Torso Front Top Half": 1336, "Torso Front Bottom Half": 1021,
    "Arm - Upper": 1330, "Arm - Lower": 1100, "Leg - Upper": 630, "Leg - Lower": 295,
}  # fmt: skip
_OTHER_ORIGIN_MM = 400
_OFF_BODY_MM = 150
_FEW = 4
"""A correction from this many lesions counts by half."""


@dataclass(frozen=True, eq=False)
class Placement:
    """Where each lesion lies on `BODY`."""

    points_mm: Floats
    """NaN without a position, or with one far off the body."""
    is_behind: Flags
    outside_mm: Floats
    """How far outside the body's outline it lies, seen from the front."""
    on_other_side: Flags
    """Whether it lies on the left though the scanner names a right limb, or the reverse."""


def place(lesions: Lesions) -> Placement:
    """Turn, shift and scale one capture's positions to fit the standard body."""
    points, known = lesions.positions_mm.copy(), lesions.is_located
    front, back = (
        known & [one.site == site for one in lesions.places]
        for site in (ANTERIOR_TORSO, POSTERIOR_TORSO)
    )
    sides = np.array([{"left": -1, "right": 1}.get(one.side, 0) for one in lesions.places]) * known
    # Some patients face the other way. A limb named without its part often has the wrong side.
    trust = np.array([1 if " - " in one.location else 0.1 for one in lesions.places])
    votes = np.nansum(trust * sides * np.sign(points[:, 0]))
    if front.any() and back.any():
        depth_mm = np.median(points[back, 2]) - np.median(points[front, 2])
        votes += np.clip(depth_mm / 100, -1, 1) * (front | back).sum()
    if votes < -0.5:
        points *= (-1, 1, -1)
    points[:, 1] = _standard_heights(lesions, points[:, 1])

    tubes = [part.along(np.linspace(0, 1, 12)) for part in BODY]
    centres, radii = (np.concatenate(values) for values in zip(*tubes, strict=True))
    apart = np.linalg.norm(points[:, None, :2] - centres[:, :2], axis=2) - radii
    nearest, outside_mm = apart.argmin(axis=1), apart.min(axis=1).clip(0)
    depths, parts = points[:, 2] - centres[nearest, 2], nearest // 12
    for part in np.unique(parts[known]):
        rows = known & (parts == part)
        depths[rows] -= depths[rows].sum() / (rows.sum() + _FEW)
    on_other_side = sides * points[:, 0] < 0
    points[~known | (outside_mm > _OFF_BODY_MM)] = np.nan
    return Placement(points, back | (~front & (depths > 0)), outside_mm, on_other_side)


def _standard_heights(lesions: Lesions, heights_mm: Floats) -> Floats:
    names = (one.location.removeprefix("Left ").removeprefix("Right ") for one in lesions.places)
    usual = np.array([_USUAL_HEIGHTS_MM.get(name, np.nan) for name in names])
    if not (rows := ~np.isnan(usual + heights_mm)).any():
        return heights_mm
    if abs(offset := np.median((heights_mm - usual)[rows])) > _OTHER_ORIGIN_MM:
        return np.asarray(heights_mm - offset)
    stature = heights_mm[rows].sum() / usual[rows].sum()
    return np.asarray(heights_mm / (1 + (stature - 1) * rows.sum() / (rows.sum() + _FEW)))
