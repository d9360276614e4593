"""Lesions as the models see them, whether they came from a table or from DICOM."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipelines.arrays import Flags, Floats, Indices
from pipelines.skin.vocabulary import APPEARANCE, MEASURE_NAMES, BodyLocation

MAX_MISSING = 3
"""Appearance measurements that a lesion may lack; the model takes their training medians."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Lesions:
    """A table of lesions, as arrays.

    Every array has one entry for each lesion. NaN or empty text means not given.
    """

    ids: NDArray[Any]
    captures: NDArray[Any]
    """Lesions with the same text here are one patient's at one visit: each other's context."""
    age_years: Floats
    is_male: Floats
    places: NDArray[np.object_]
    measures: Floats
    """A column for each of `MEASURES`."""

    def __len__(self) -> int:
        return len(self.ids)

    def measure(self, name: str) -> Floats:
        return self.measures[:, MEASURE_NAMES.index(name)]

    @property
    def diameter_mm(self) -> Floats:
        return self.measure("majorAxisMM")

    @property
    def is_measured(self) -> Flags:
        missing = np.isnan(self.measures[:, APPEARANCE]).sum(axis=1)
        return np.asarray((missing <= MAX_MISSING) & ~np.isnan(self.diameter_mm))

    @property
    def positions_mm(self) -> Floats:
        return self.measures[:, APPEARANCE.stop :]

    @property
    def is_located(self) -> Flags:
        return np.asarray(~np.isnan(self.positions_mm).any(axis=1))

    @property
    def is_comparable(self) -> Flags:
        """Whether it has what matching with another capture needs."""
        return np.asarray(self.is_located & (self.diameter_mm > 0))

    def take(self, rows: Indices | Flags) -> Lesions:
        return Lesions(**{field.name: getattr(self, field.name)[rows] for field in fields(self)})

    def without_measures(self, rows: Flags) -> Lesions:
        return replace(self, measures=np.where(rows[:, None], np.nan, self.measures))

    def rows_by_capture(self, among: Flags) -> Iterator[Indices]:
        rows = np.flatnonzero(among & (self.captures != ""))
        return rows_by_group(rows, self.captures[rows])

    @staticmethod
    def unmeasured(ids: Sequence[str]) -> Lesions:
        """Lesions of which nothing but their ids is known."""
        return Lesions(
            ids=np.array(ids, dtype=str),
            captures=np.full(len(ids), ""),
            age_years=np.full(len(ids), np.nan),
            is_male=np.full(len(ids), np.nan),
            places=np.full(len(ids), BodyLocation(), dtype=object),
            measures=np.full((len(ids), len(MEASURE_NAMES)), np.nan),
        )

    @staticmethod
    def joined(parts: Sequence[Lesions]) -> Lesions:
        names = (field.name for field in fields(Lesions))
        return Lesions(**{n: np.concatenate([getattr(part, n) for part in parts]) for n in names})


def rows_by_group(rows: Indices, groups: NDArray[Any]) -> Iterator[Indices]:
    """`rows` split by their `groups`, each part in its first order."""
    _, codes, counts = np.unique(groups, return_inverse=True, return_counts=True)
    yield from np.split(rows[np.argsort(codes, kind="stable")], np.cumsum(counts))[:-1]
