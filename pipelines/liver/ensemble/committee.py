"""A fitted ensemble: its members, their votes, and its form as a bundle's arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipelines.arrays import Floats, Indices
from pipelines.liver.ensemble.members import KINDS, Member

_TIE_BREAK = 1e-3


@dataclass(frozen=True, eq=False)
class Scaling:
    """The centre and scale that standardise each feature."""

    centre: Floats
    scale: Floats

    @classmethod
    def of(cls, rows: Floats) -> Scaling:
        known = ~np.isnan(rows)
        counts = np.maximum(known.sum(axis=0), 1)
        centre = rows.sum(axis=0, where=known) / counts
        scale = np.sqrt(((rows - centre) ** 2).sum(axis=0, where=known) / counts)
        return cls(centre, np.where(scale > 1e-9, scale, 1))

    def stretched(self, rows: Floats, classes: Floats) -> Scaling:
        """Each feature in proportion to how far it parts the classes, with a mean square of 1.

        At equal spreads, scores of noisy features would drown out attenuation in any distance.
        """
        scaled = self(rows)
        means = classes.T @ scaled / np.maximum(classes.sum(axis=0), 1)[:, None]
        between = (classes @ means).var(axis=0)
        stretch = np.sqrt((between + 1e-3) / np.maximum(scaled.var(axis=0) - between, 0.05))
        return Scaling(self.centre, self.scale / stretch * np.sqrt(np.mean(stretch**2)))

    def __call__(self, rows: Floats) -> Floats:
        """A missing value becomes the training mean."""
        return np.asarray(np.nan_to_num((rows - self.centre) / self.scale))


@dataclass(frozen=True, eq=False)
class Seat:
    """A member of the committee, and the features that it sees."""

    name: str
    columns: Indices
    member: Member


@dataclass(frozen=True, eq=False)
class Committee:
    """A fitted ensemble, whose members vote with weights."""

    scaling: Scaling
    seats: tuple[Seat, ...]
    weights: Floats
    meanings: Floats
    """(voted, true): what regions turned out to be in validation, when a vote went to a class."""

    @property
    def columns(self) -> Indices:
        """The features that any member sees."""
        return np.unique(np.concatenate([seat.columns for seat in self.seats]))

    def opinions(self, rows: Floats) -> Floats:
        """(members, rows, classes): each member's probabilities. It votes for its highest."""
        scaled = self.scaling(rows)
        return np.array([seat.member.probabilities(scaled[:, seat.columns]) for seat in self.seats])

    def probabilities(self, rows: Floats) -> Floats:
        """The class that wins the vote is always the most probable, if only by a hair."""
        shares = tally(self.opinions(rows), self.weights)
        chances = shares @ self.meanings
        won = np.eye(shares.shape[1], dtype=bool)[shares.argmax(axis=1)]
        chances = np.where(won, chances, np.minimum(chances, 0.999 * chances[won][:, None]))
        return np.asarray(chances / chances.sum(axis=1, keepdims=True))

    def arrays(self) -> dict[str, NDArray[Any]]:
        arrays = {
            "centre": self.scaling.centre,
            "scale": self.scaling.scale,
            "weights": self.weights,
            "meanings": self.meanings,
            "names": np.array([seat.name for seat in self.seats]),
            "kinds": np.array([seat.member.kind for seat in self.seats]),
        }
        for number, seat in enumerate(self.seats):
            parts = {"columns": seat.columns, **vars(seat.member)}
            arrays |= {f"member{number}.{key}": value for key, value in parts.items()}
        return arrays

    @classmethod
    def of(cls, array: Callable[[str], NDArray[Any]]) -> Committee:
        seats = []
        for number, (name, kind) in enumerate(zip(array("names"), array("kinds"), strict=True)):
            parts = (array(f"member{number}.{part.name}") for part in fields(KINDS[kind]))
            seats.append(Seat(str(name), array(f"member{number}.columns"), KINDS[kind](*parts)))
        scaling = Scaling(array("centre"), array("scale"))
        return cls(scaling, tuple(seats), array("weights"), array("meanings"))


def tally(opinions: Floats, weights: Sequence[float] | Floats) -> Floats:
    """Each class's share of the vote. A tie goes to the higher mean probability."""
    votes = np.eye(opinions.shape[-1])[opinions.argmax(axis=-1)]
    return np.asarray(
        np.average(votes, axis=0, weights=weights) + _TIE_BREAK * opinions.mean(axis=0)
    )
