"""Whether the patient moved between two series, and by how much."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np

from pipelines.arrays import Floats
from pipelines.imaging.grid import Volume
from pipelines.imaging.processing.raster import Raster, apply, translation
from pipelines.imaging.processing.registration import (
    BlockCorrelation,
    Registration,
    refine,
    register_rigid,
)

_LEAST_GAIN = 0.1
_LEAST_GAIN_PER_MM = 0.01
"""The share by which the similarity must rise. A larger move needs stronger evidence."""
_SURE_GAIN = 0.08
"""A rise that is enough for any move."""
_LEAST_SHIFT_MM = 1.0
_LARGEST_SHIFT_MM = 25.0
_NO_SIMILARITY = 0.08
_FEATURELESS, _MAX_BY_CHANCE = 0.05, 0.15
"""Wrongly placed anatomy matches between these; above, a shift simply changes little."""
_CONFIRMED, _CLEAR = 1.4, 2.0
"""Multiples of the similarity by chance: for the headers' place, and for one that was sought."""
_SEARCH_MM = (-28.0, -14.0, 0.0, 14.0, 28.0)
_WRONG_SHIFTS_MM = ((17, 17, 0), (-17, 17, 0), (0, -24, 0))


@dataclass(frozen=True)
class Motion:
    """The rigid movement that was found between two series, and how far to trust it."""

    name: str
    found: Registration
    chance: float
    """The similarity of the two when they are wrongly placed."""

    @classmethod
    def between(cls, name: str, fixed: Volume, moving: Volume, finest_mm: float) -> Motion:
        found = register_rigid(fixed, moving, finest_mm=finest_mm)
        target, source = (Raster.of(volume, finest_mm) for volume in (fixed, moving))
        wrong = map(translation, _WRONG_SHIFTS_MM)
        chance = float(np.median([_similarity(target, source, place) for place in wrong]))
        if cls(name, found, chance).is_suspect:
            found = _searched(found, target, source, finest_mm)
        if cls(name, found, chance).corrects:
            # In a round limb, a turn about the shaft settles only slowly.
            settled = refine(target, source, found.transform, steps=30)
            found = replace(found, transform=settled, shift_mm=_shift_mm(target, settled))
        return cls(name, found, chance)

    @property
    def is_suspect(self) -> bool:
        """It matches little better than chance or worse than before, or it went a long way."""
        found = self.found
        poor = not self.is_clear or found.similarity < 0.9 * found.similarity_before
        far = self.helps and found.shift_mm > _LARGEST_SHIFT_MM / 2
        return far or (poor and max(self.chance, found.similarity_before) > _FEATURELESS)

    @property
    def helps(self) -> bool:
        found = self.found
        needed = found.similarity_before * (_LEAST_GAIN + _LEAST_GAIN_PER_MM * found.shift_mm)
        gains = found.similarity - found.similarity_before > np.clip(needed, 0.02, _SURE_GAIN)
        return bool(gains) and self.is_clear and found.shift_mm > _LEAST_SHIFT_MM

    @property
    def failed(self) -> bool:
        """Both show anatomy that matches nowhere, or only so far off that it is hardly rigid."""
        nowhere = self.unconfirmed and _FEATURELESS < self.chance < _MAX_BY_CHANCE
        return nowhere or (self.helps and self.found.shift_mm > _LARGEST_SHIFT_MM)

    @property
    def corrects(self) -> bool:
        return self.helps and not self.failed

    @property
    def unconfirmed(self) -> bool:
        as_given = self.found.similarity_before >= max(_NO_SIMILARITY, _CONFIRMED * self.chance)
        return not (as_given or self.is_clear)

    @property
    def is_clear(self) -> bool:
        by_chance = min(self.chance, _MAX_BY_CHANCE)
        return self.found.similarity >= max(_NO_SIMILARITY, _CLEAR * by_chance)

    def corrected(self, volume: Volume) -> Volume:
        return self.found.moved(volume) if self.corrects else volume


def _similarity(target: Raster, source: Raster, transform: Floats) -> float:
    return BlockCorrelation.of(target, source.warped(target, transform)).similarity


def _shift_mm(target: Raster, transform: Floats) -> float:
    quarters = (np.indices((2, 2, 2)).reshape(3, -1).T / 2 + 0.25) * target.values.shape
    points_mm = apply(target.to_mm, quarters)
    return float(np.linalg.norm(apply(transform, points_mm) - points_mm, axis=1).mean())


def _searched(
    found: Registration, target: Raster, source: Raster, finest_mm: float
) -> Registration:
    """Tries other starts: registration finds only what is near, and in a small or round field its
    coarsest level can lead astray. Of places that match alike, the nearest wins."""
    levels = [(target.coarser(n * finest_mm), source.coarser(n * finest_mm)) for n in (4, 2, 1)]
    shifts = map(translation, product(_SEARCH_MM, repeat=3))
    likeliest = max(shifts, key=partial(_similarity, *levels[0]))
    tried = [found]
    for start, steps in ((np.eye(4), levels[1:]), (likeliest, levels[1:]), (likeliest, levels)):
        transform = start
        for level in steps:
            transform = refine(*level, transform)
        similarity, shift_mm = _similarity(target, source, transform), _shift_mm(target, transform)
        tried.append(replace(found, transform=transform, similarity=similarity, shift_mm=shift_mm))
    return max(tried, key=lambda one: one.similarity * (1 - 0.003 * one.shift_mm))
