"""A study's stations, and which station of one visit shows the same anatomy as which of another."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Literal

import numpy as np

from pipelines.arrays import Flags, Floats
from pipelines.cno.method import rule
from pipelines.cno.method.alignment import Guess, search
from pipelines.cno.method.difference import Difference, subtract
from pipelines.cno.method.patch import Patch
from pipelines.cno.method.scan import NormalisedScan, prepare, spread_over
from pipelines.cno.selection import are_parallel, covers, t1_stacks_of
from pipelines.imaging import Stack, Volume
from pipelines.imaging.processing.raster import Raster, translation
from pipelines.parallel import in_threads

_PAIRING_MM = 14.0
_TRIES = 2
_GOOD_VIEW_MM = 12.0
_MIN_NEW_SHARE = 0.03


@dataclass(eq=False)
class Station:
    """One table position of a study, and how much of it has been compared."""

    name: str
    stack: Stack
    scan: NormalisedScan
    t1_stacks: tuple[Stack, ...] = ()
    """Those of the same study and frame of reference."""
    problem: str = "the other study does not show this anatomy"
    """Why it was not compared, if it was not."""
    compared: Flags = field(init=False)
    """Which of `scan.tissue_mm` have been compared."""

    def __post_init__(self) -> None:
        self.compared = np.zeros(len(self.scan.tissue_mm), dtype=bool)

    @cached_property
    def rank(self) -> tuple[float, float]:
        """Orders two stations by their content, so that no result depends on which came first."""
        return round(self.scan.body_ml), float(self.scan.coarse.values.sum())

    def read(self, slices: slice) -> Volume:
        """Some slices at full resolution, over reference tissue. All would fill memory."""
        part = read_slices(self.stack, slices)
        values, grid = part.values, part.grid
        for plane, origin_mm in zip(values, grid.origins_mm, strict=True):
            to_mm = translation(origin_mm)
            to_mm[:3, :3] = np.column_stack([grid.normal, grid.row_step_mm, grid.column_step_mm])
            plane /= spread_over(self.scan.reference, Raster(plane[None], to_mm))[0]
        return Volume(values, grid)

    def side_of(self, point_mm: Floats) -> Literal["left", "right"] | None:
        """None near the midline, and for a lone limb that lies in the middle of the magnet."""
        if self.stack.laterality in ("L", "R"):
            return "left" if self.stack.laterality == "L" else "right"
        (right, front, _), (left, back, _) = np.percentile(self.scan.tissue_mm, [1, 99], axis=0)
        if left - right > max(180, 1.25 * (back - front)):
            offset_mm = point_mm[0] - (left + right) / 2
        elif abs(np.sign(self.scan.tissue_mm[:, 0]).mean()) > 0.8 and abs(left + right) > 100:
            offset_mm = left + right
        else:
            return None
        return None if abs(offset_mm) < 15 else "left" if offset_mm > 0 else "right"

    def margin_mm(self, point_mm: Floats) -> float:
        """How far inside the station's nearest edge a point lies."""
        grid = self.stack.grid
        at = grid.to_index(point_mm) + 0.5
        return float((np.minimum(at, grid.shape - at) * grid.spacing_mm).min())

    def shares_frame_with(self, other: Station) -> bool:
        uid = self.stack.frame_of_reference_uid
        return other is self or (bool(uid) and uid == other.stack.frame_of_reference_uid)


def read_slices(stack: Stack, slices: slice) -> Volume:
    """Loads some of a stack's slices."""
    grid = stack.grid.cropped((slices, slice(None), slice(None)))
    return replace(stack, grid=grid, frames=stack.frames[slices], repeats=(), gaps=()).load()


def load_stations(stacks: Sequence[Stack], t1_stacks: Sequence[Stack] = ()) -> list[Station]:
    """Loads the stacks that show a body, as stations numbered in the order given."""
    scans = in_threads(lambda stack: prepare(stack.load(), stack.gaps), stacks)
    return [
        Station(f"station {number}", stack, scan, t1_stacks_of(stack, t1_stacks))
        for number, (stack, scan) in enumerate(zip(stacks, scans, strict=True), start=1)
        if scan
    ]


@dataclass(frozen=True, eq=False)
class _Link:
    source: Station
    target: Station
    forward: Guess
    back: Guess


@dataclass(frozen=True, eq=False)
class Pairing:
    """Two stations, one from each visit, that registered."""

    stations: tuple[Station, Station]
    """Fixed, then moving."""
    difference: Difference
    earlier: tuple[_Link, ...]

    def is_settled(self, point_mm: Floats) -> bool:
        """Whether an earlier pairing had a good view of this point of the fixed scan."""
        return any(
            self.stations[0].shares_frame_with(link.source)
            and link.source.margin_mm(point_mm) > _GOOD_VIEW_MM
            and link.target.margin_mm(link.forward(point_mm)) > _GOOD_VIEW_MM
            for link in self.earlier
        )

    def from_fixed(self, side: int, patch: Patch) -> Patch:
        return patch.moved(self.difference.alignment.around(patch.centre_mm)) if side else patch

    def to_other(self, side: int, patch: Patch) -> Patch:
        """A patch of one side's scan, placed on the same anatomy in the other's."""
        return self.to_fixed(1, patch) if side else self.from_fixed(1, patch)

    def to_fixed(self, side: int, patch: Patch) -> Patch:
        if not side:
            return patch
        at_mm = self.difference.alignment.inverse(patch.centre_mm[None])[0]
        return patch.moved(np.asarray(np.linalg.inv(self.difference.alignment.around(at_mm))))


def pair_stations(ours: Sequence[Station], theirs: Sequence[Station]) -> Iterator[Pairing]:
    """Each overlap that registers. Headers cannot say which, as the table stands anywhere.

    Stations are paired best likeness first. Where the stations' borders fell differently, a pair's
    transform then predicts what its neighbours share.
    """
    candidates = [
        (one, other) if one.rank <= other.rank else (other, one)
        for one, other in product(ours, theirs)
        if are_parallel(one.stack, other.stack)
    ]
    if len(candidates) > 1:
        small = {each: each.scan.coarse.coarser(_PAIRING_MM) for each in (*ours, *theirs)}
        candidates.sort(key=lambda two: -search(small[two[0]], small[two[1]], most=1)[0][0])
    tries: Counter[Station] = Counter()
    links: list[_Link] = []
    for two in candidates:
        if all(tries[each] < _TRIES and not each.compared.any() for each in two):
            tries.update(two)
            yield from _compare(two, None, links)
    anchors = list(links)
    for two in candidates:
        if guess := _predicted(two, anchors):
            yield from _compare(two, guess, links)


def _predicted(two: tuple[Station, Station], anchors: Sequence[_Link]) -> Guess | None:
    """Where the fixed station lies in the moving one, if they share anatomy not yet compared."""
    fixed, moving = two
    for link in anchors:
        related = fixed.shares_frame_with(link.source) and moving.shares_frame_with(link.target)
        if related and (fixed is link.source) != (moving is link.target):
            shares = (
                (covers(other.stack, way(one.scan.tissue_mm)) & ~one.compared).mean()
                for one, other, way in ((fixed, moving, link.forward), (moving, fixed, link.back))
                if one in (link.source, link.target)
            )
            if next(shares) > _MIN_NEW_SHARE:
                return link.forward
    return None


def _compare(
    two: tuple[Station, Station], guess: Guess | None, links: list[_Link]
) -> Iterator[Pairing]:
    """Yields the pairing if it succeeds, and adds it to `links`."""
    fixed, moving = two
    difference = subtract(fixed.scan, moving.scan, guess)
    smaller_ml = min(fixed.scan.body_ml, moving.scan.body_ml)
    least_share = rule.MIN_COMPARED_SHARE if guess is None else _MIN_NEW_SHARE
    if difference.covered_ml < least_share * smaller_ml:
        return
    if difference.similarity < rule.MIN_SIMILARITY:
        fixed.problem = moving.problem = "the images could not be registered"
        return
    if difference.typical_deviation > rule.HIGHEST_DEVIATION:
        fixed.problem = moving.problem = "the images differ too much in noise or contrast"
        return
    fixed.compared |= difference.covers(fixed.scan.tissue_mm)
    moving.compared |= difference.covers(difference.alignment.inverse(moving.scan.tissue_mm))
    yield Pairing(two, difference, tuple(links))
    forward = difference.alignment
    links += [
        _Link(fixed, moving, forward, forward.inverse),
        _Link(moving, fixed, forward.inverse, forward),
    ]
