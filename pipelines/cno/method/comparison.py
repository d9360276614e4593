"""From two studies' stations to each marked lesion in both, and the signal changes elsewhere."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from pipelines.arrays import Floats
from pipelines.cno.method import rule
from pipelines.cno.method.changes import Mimic, SignalChange, find_changes
from pipelines.cno.method.known import Known
from pipelines.cno.method.observation import Observation, carry, observe
from pipelines.cno.method.patch import Patch
from pipelines.cno.method.response import GAINS, LOSSES, Change, FollowedLesion
from pipelines.cno.method.stations import Pairing, Station, pair_stations
from pipelines.cno.method.tissue import holds_fluid, holds_gas, is_in_trunk

Placed = Sequence[tuple[Known, Patch]]
"""Known lesions, and where they lie in the fixed scan."""


@dataclass(frozen=True, eq=False)
class PairedLocation:
    """The same place in both visits."""

    now: Station
    now_mm: Floats
    before: Station
    before_mm: Floats


@dataclass(frozen=True, eq=False)
class SetAside:
    """A difference that was not counted."""

    mimic: Mimic
    station: Station
    volume_ml: float


@dataclass(frozen=True, eq=False, kw_only=True)
class StudyComparison:
    """The lesions, signal changes and mimics that a comparison of two studies found."""

    stations: Sequence[Station]
    lesions: tuple[FollowedLesion, ...]
    set_aside: tuple[SetAside, ...]
    middles: tuple[PairedLocation, ...]
    """The middle of each overlap."""
    unseen: int
    """How many of the prior's marked lesions this study does not cover."""
    faintest_change: float
    """The least change in signal that the noisiest pair of stations would show."""


def compare(
    now: Sequence[Station],
    before: Sequence[Station],
    known: Mapping[Station, Sequence[Known]],
    *,
    watch: Callable[[Pairing], None] | None = None,
) -> StudyComparison:
    """Compares two studies' stations, lesion by lesion.

    With no stations `before` this is a baseline. `watch` sees each pairing as it is made.
    """
    lesions: list[FollowedLesion] = []
    set_aside, middles, deviation = list[SetAside](), [], 0.0
    for pairing in _ahead(pair_stations(now, before)):
        if watch:
            watch(pairing)
        pair, ours = pairing.difference, 0 if pairing.stations[0] in now else 1
        station, prior = pairing.stations[ours], pairing.stations[1 - ours]
        changes = [_checked_for_contents(one, pairing) for one in find_changes(pair)]
        lesions += _lesions_in(pairing, ours, known, changes)
        set_aside += [
            SetAside(one.mimic, station, one.patch.volume_ml) for one in changes if one.mimic
        ]
        ends = (pair.middle_mm, pair.alignment(pair.middle_mm[None])[0])
        middles.append(PairedLocation(station, ends[ours], prior, ends[1 - ours]))
        deviation = max(deviation, pair.typical_deviation)
    marks = {lesion.mark for lesion in lesions}
    lesions += [
        FollowedLesion(now=observe(station, mark.place, bright=mark.bright), mark=mark)
        for station in now
        for mark in known.get(station, ())
        if mark not in marks
    ]
    lesions, order = _distinct(lesions), list(Change)
    lesions.sort(
        key=lambda one: (not one.source, order.index(one.change), -one.now.place.volume_ml)
    )
    unseen = {
        item.tracking_uid
        for station in before
        for item in known.get(station, ())
        if item.marked and not any(_shows(one.before, station, item.patch) for one in lesions)
    }
    return StudyComparison(
        stations=now,
        lesions=tuple(lesions),
        set_aside=tuple(set_aside),
        middles=tuple(middles),
        unseen=len(unseen),
        faintest_change=rule.faintest_change(deviation),
    )


def _ahead(pairings: Iterator[Pairing]) -> Iterator[Pairing]:
    """Registers the next pair, mostly outside the GIL, while this one is being judged."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, pairings, None)
        while pairing := coming.result():
            coming = pool.submit(next, pairings, None)
            yield pairing


def _checked_for_contents(change: SignalChange, pairing: Pairing) -> SignalChange:
    """A place is no marrow if it holds fluid when it is bright, or gas when it is dark."""
    # A limb has no organs, so a lump there has not moved, whatever changed beside it.
    is_moving_lump = change.mimic is Mimic.MOTION and change.is_lump
    if is_moving_lump and not is_in_trunk(pairing.stations[0], change.patch.centre_mm):
        change = replace(change, mimic=None)
    if change.mimic:
        return change
    for side, holds, mimic in (
        (change.brighter, holds_fluid, Mimic.FLUID),
        (1 - change.brighter, holds_gas, Mimic.GAS),
    ):
        if holds(pairing.stations[side], pairing.from_fixed(side, change.patch)):
            return replace(change, mimic=mimic)
    return change


def _lesions_in(
    pairing: Pairing,
    ours: int,
    known: Mapping[Station, Sequence[Known]],
    changes: Sequence[SignalChange],
) -> Iterator[FollowedLesion]:
    """This study's marks, then the prior's that they leave, then the changes that all leave."""
    marks, earlier = (
        [
            (item, pairing.to_fixed(side, item.patch))
            for item in known.get(pairing.stations[side], ())
        ]
        for side in (ours, 1 - ours)
    )
    anchors = [(ours, item, patch) for item, patch in marks]
    for item, patch in earlier:
        if item.marked and not any(_coincide(patch, taken) for _, _, taken in anchors):
            anchors.append((1 - ours, item, patch))
    left = [one for one in changes if not one.mimic]
    for side, item, patch in anchors:
        beside = [one for one in left if one.patch.touches(patch)]
        gains = [one for one in beside if one.brighter != side]
        seen = observe(pairing.stations[side], item.place, bright=item.bright)
        if other := carry(seen, pairing, side, [one.patch for one in gains]):
            mark, name = item if side == ours else None, _earlier_at(patch, earlier)
            lesion = _followed(seen, other, side == ours, mark, name)
            # A change that goes the lesion's own way is the lesion, running past its outline.
            same_way = lesion.change in (GAINS if side == ours else LOSSES)
            left = [one for one in left if one not in (beside if same_way else gains)]
            yield lesion
    organs_changed = any(one.is_of_an_organ for one in changes)
    for change in left:
        side, station = change.brighter, pairing.stations[change.brighter]
        place = pairing.from_fixed(side, change.patch).on(station.stack.grid)
        if pairing.is_settled(change.patch.centre_mm) or place.is_empty:
            continue
        seen = observe(station, place)
        if other := carry(seen, pairing, side, ()):
            name = _earlier_at(change.patch, [one for one in earlier if not one[0].marked])
            lesion = _followed(seen, other, side == ours, None, name)
            if lesion.change in (GAINS if side == ours else LOSSES):
                in_doubt = organs_changed and is_in_trunk(station, seen.centre_mm)
                yield replace(lesion, among_changed_organs=in_doubt)


def _followed(
    seen: Observation, other: Observation, is_now: bool, mark: Known | None, earlier: Known | None
) -> FollowedLesion:
    now, before = (seen, other) if is_now else (other, seen)
    return FollowedLesion(now=now, before=before, mark=mark, earlier=earlier)


def _coincide(one: Patch, other: Patch) -> bool:
    return any(a.contains(b.points_mm).mean() > 0.1 for a, b in ((one, other), (other, one)))


def _earlier_at(patch: Patch, earlier: Placed) -> Known | None:
    """What was known at a place. A report's name for it outlives a mark's."""
    here = [item for item, at in earlier if _coincide(at, patch)]
    if not here:
        return None
    source = next((item for item in here if item.marked), here[0])
    named = next((item for item in here if item.reported), source)
    return replace(source, label=named.label, tracking_uid=named.tracking_uid)


def _distinct(lesions: Sequence[FollowedLesion]) -> list[FollowedLesion]:
    """Stations overlap, so a lesion can be seen twice. The view farther from an edge is kept."""

    def merit(lesion: FollowedLesion) -> tuple[bool, bool, bool, float]:
        views = filter(None, (lesion.now, lesion.before))
        margin_mm = min(view.station.margin_mm(view.centre_mm) for view in views)
        return lesion.before is not None, bool(lesion.mark), bool(lesion.source), margin_mm

    kept: list[FollowedLesion] = []
    for lesion in sorted(lesions, key=merit, reverse=True):
        same = next((at for at, other in enumerate(kept) if _are_same(lesion, other)), None)
        if same is None:
            kept.append(lesion)
        else:
            best = kept[same]
            kept[same] = replace(
                best, mark=best.mark or lesion.mark, earlier=best.earlier or lesion.earlier
            )
    return kept


def _are_same(one: FollowedLesion, other: FollowedLesion) -> bool:
    if one.mark and other.mark:
        return one.mark.tracking_uid == other.mark.tracking_uid
    views = [(one.now, other.now), (one.before, other.before)]
    if all(a and b and a.station is b.station for a, b in views):
        return False
    return any(a and _shows(b, a.station, Patch.of_mask(a.place)) for a, b in views)


def _shows(observation: Observation | None, station: Station, patch: Patch) -> bool:
    if observation is None or not station.shares_frame_with(observation.station):
        return False
    return _coincide(patch, Patch.of_mask(observation.place))
