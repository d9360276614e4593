"""The three maps, and what each is made from."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Generic, TypeVar

T = TypeVar("T", covariant=True)
U = TypeVar("U")

FEWEST_MAPS = 2
"""Habitats take this many of the three."""


class MapKind(StrEnum):
    """One of the maps, by its name in a sentence."""

    ADC = "ADC"
    FAT = "fat fraction"
    ENHANCEMENT = "enhancement"


@dataclass(frozen=True)
class Channels(Generic[T]):
    """The stacks, volumes or signals behind each map. Those of a map that is absent are empty."""

    diffusion: tuple[T, ...] = ()
    """One for each b-value, ascending, or the scanner's ADC map alone."""
    dixon: tuple[T, ...] = ()
    """Water, then fat."""
    t1: tuple[T, ...] = ()
    """Before contrast, then after."""

    def __iter__(self) -> Iterator[T]:
        return iter((*self.diffusion, *self.dixon, *self.t1))

    @property
    def by_kind(self) -> dict[MapKind, tuple[T, ...]]:
        groups = zip(MapKind, (self.diffusion, self.dixon, self.t1), strict=True)
        return {kind: group for kind, group in groups if group}

    def each(self, change: Callable[[T], U]) -> Channels[U]:
        groups = self.diffusion, self.dixon, self.t1
        return Channels(*(tuple(map(change, group)) for group in groups))

    def only(self, kinds: Collection[MapKind]) -> Channels[T]:
        return Channels(*(self.by_kind.get(k, ()) if k in kinds else () for k in MapKind))


def named(kinds: Collection[MapKind]) -> str:
    """The maps for a sentence: "ADC and enhancement"."""
    return " and ".join(kind for kind in MapKind if kind in kinds)
