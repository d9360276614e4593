"""Simulated repeat captures: lesions on a body that stands differently the second time."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from pipelines.arrays import Flags, Floats, Indices
from pipelines.skin.lesions import Lesions
from pipelines.skin.method.body import BODY
from pipelines.skin.phantom import scatter_over_body
from pipelines.skin.vocabulary import MEASURE_NAMES, SMALLEST_MM


@dataclass(frozen=True)
class Repeat:
    """Two captures, and the truth for each lesion of the second."""

    before: Lesions
    now: Lesions
    earlier_rows: Indices
    """-1 if the first capture does not list it."""
    is_new: Flags
    is_grown: Flags


def repeat_capture(
    pool: Lesions, count: int, seed: int, *, roughness: float = 1, missed: float = 0.03
) -> Repeat:
    """Draw lesions from `pool`. Three are new, three grow by 50% to 90%, and some are missed.

    `roughness` multiplies every change of pose and every error of measurement.
    """
    random = np.random.default_rng(seed)
    lesions = pool.take(random.choice(len(pool), count, replace=count > len(pool)))
    positions, places, parts = scatter_over_body(random, count)
    lesions = replace(lesions, places=np.array(places), ids=np.arange(count).astype(str))
    is_new, is_grown = np.arange(count) // 3 == 0, np.arange(count) // 3 == 1
    growth = np.where(is_grown, random.uniform(1.5, 1.9, count), 1)
    growth[is_new] = random.uniform(3.5, 6, 3) / lesions.diameter_mm[is_new]

    def measured(positions: Floats, growth: Floats) -> tuple[Lesions, Indices]:
        values, at = lesions.measures.copy(), MEASURE_NAMES.index
        size = growth * np.exp(random.normal(0, 0.05 * roughness, count))
        values[:, at("majorAxisMM")] *= size * np.exp(random.normal(0, 0.03 * roughness, count))
        values[:, at("areaMM2")] *= size**2
        for name, error in (("deltaL", 0.7), ("deltaA", 0.5), ("deltaB", 0.5)):
            values[:, at(name)] *= np.sqrt(growth) * random.normal(1, 0.05 * roughness)
            values[:, at(name)] += random.normal(0, error * roughness, count)
        values[:, -3:] = positions + random.normal(0, roughness, (count, 3))
        listed = (random.random(count) > missed) & (values[:, 0] >= SMALLEST_MM)
        return replace(lesions, measures=values), random.permutation(np.flatnonzero(listed))

    before, old_rows = measured(positions, np.ones(count))
    now, rows = measured(_posed(positions, parts, random, roughness), growth)
    old_rows, earlier_rows = old_rows[~is_new[old_rows]], np.full(count, -1)
    earlier_rows[old_rows] = np.arange(len(old_rows))
    truth = earlier_rows[rows], is_new[rows], is_grown[rows]
    return Repeat(before.take(old_rows), now.take(rows), *truth)


def with_melanoma(pair: Repeat) -> tuple[Repeat, int]:
    """The pair with one more lesion grown, as measured from 2.6 to 4.75 mm, and that one's row."""
    row = int(np.flatnonzero((pair.earlier_rows >= 0) & ~pair.is_grown)[0])

    def resized(lesions: Lesions, row: int, diameter_mm: float) -> Lesions:
        values, size = lesions.measures.copy(), diameter_mm / lesions.diameter_mm[row]
        values[row, MEASURE_NAMES.index("majorAxisMM")] *= size
        values[row, MEASURE_NAMES.index("areaMM2")] *= size**2
        return replace(lesions, measures=values)

    before, now = resized(pair.before, pair.earlier_rows[row], 2.6), resized(pair.now, row, 4.75)
    is_grown = pair.is_grown | (np.arange(len(now)) == row)
    return replace(pair, before=before, now=now, is_grown=is_grown), row


def _posed(points: Floats, parts: Indices, random: np.random.Generator, roughness: float) -> Floats:
    def turned(points: Floats, about: Floats, degrees: float) -> Floats:
        turn = Rotation.from_rotvec(random.normal(0, degrees * roughness, 3), degrees=True)
        return turn.apply(points - about) + about

    points = points.copy()
    for number, part in reversed(list(enumerate(BODY))):
        # A shoulder or hip takes the lower limb with it.
        rows = (parts == number) | ((parts == number + 1) & part.name.endswith("Upper"))
        degrees = 1 if part.name == "Torso" else 2.5 if "Leg" in part.name else 5
        points[rows] = turned(points[rows], np.array(part.ends_mm[0]), degrees)
    for _ in range(4):
        wave = np.sin(points @ random.normal(0, 1 / 150, 3) + random.uniform(0, 7))
        points += wave[:, None] * random.normal(0, 2 * roughness, 3)
    girth = random.normal(1, 0.02 * roughness)
    return turned(points * (girth, 1, girth), np.zeros(3), 2) + random.normal(0, 25, 3)
