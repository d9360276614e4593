"""From two studies' stations to each lesion's change and the response that they add up to."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from pipelines.arrays import Floats
from pipelines.cno.method.changes import ChangedPatch, Mimic, find_changes, judge
from pipelines.cno.method.foci import Patch, seems_in_bone
from pipelines.cno.method.observation import Observation, observe
from pipelines.cno.method.rule import ball_radius_mm
from pipelines.cno.method.stations import Pairing, Station, pair_stations
from pipelines.findings import Origin
from pipelines.imaging.grid import Mask


class Change(StrEnum):
    """How a lesion changed, in the order that a report lists them."""

    NEW = "new"
    INCREASED = "larger or brighter"
    DECREASED = "smaller or fainter"
    RESOLVED = "resolved"
    UNCHANGED = "unchanged"
    NOT_ASSESSED = "not assessed"


class Response(StrEnum):
    """The response to treatment over all lesions."""

    IMPROVED = "improved"
    STABLE = "stable"
    WORSE = "worse"
    INDETERMINATE = "indeterminate"


@dataclass(frozen=True, eq=False, kw_only=True)
class Known:
    """A lesion that a reader has marked or an earlier report has listed."""

    patch: Patch
    label: str
    tracking_uid: str
    marked: bool
    outline: Mask | None = None
    origin: Origin = Origin.AUTOMATIC
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, kw_only=True)
class FollowedLesion:
    """A lesion in this study, and in the prior where that shows its place."""

    now: Observation
    before: Observation | None = None
    change: Change = Change.NOT_ASSESSED
    in_bone: bool = True
    mark: Known | None = None
    """The reader's, on this study."""
    earlier: Known | None = None


@dataclass(frozen=True, eq=False)
class PairedLocation:
    """The same place in both visits."""

    now: Station
    now_mm: Floats
    before: Station
    before_mm: Floats


@dataclass(frozen=True, eq=False, kw_only=True)
class StudyComparison:
    """The lesions and mimics that a comparison of two studies found."""

    stations: Sequence[Station]
    lesions: tuple[FollowedLesion, ...]
    mimics: tuple[tuple[Mimic, Station, Floats], ...] = ()
    middles: tuple[PairedLocation, ...] = ()
    """The middle of each overlap."""
    unseen: int = 0
    """How many of the prior's lesions this study does not cover."""


def response_of(lesions: Iterable[FollowedLesion]) -> Response:
    """Sums up the lesions as Bhat et al. 2020 do: a new or brighter one outweighs the rest."""
    changes = {lesion.change for lesion in lesions}
    if changes & {Change.NEW, Change.INCREASED}:
        return Response.WORSE
    return Response.IMPROVED if changes & {Change.RESOLVED, Change.DECREASED} else Response.STABLE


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
    mimics, middles = [], []
    for pairing in _ahead(pair_stations(now, before)):
        if watch:
            watch(pairing)
        ours = 0 if pairing.stations[0] in now else 1
        placed = [
            (side, item, pairing.to_fixed(side, item.patch))
            for side, station in enumerate(pairing.stations)
            for item in known.get(station, ())
        ]
        foci = [
            pairing.to_fixed(side, patch)
            for side, station in enumerate(pairing.stations)
            for patch in station.foci
        ]
        changes = find_changes(pairing.difference, [*foci, *(patch for _, _, patch in placed)])
        for site in changes.sites:
            if not pairing.is_settled(site.patch.centre_mm):
                lesions += _lesions_at(site, pairing, ours, placed)
        alignment = pairing.difference.alignment
        for mimic, at_mm in changes.mimics:
            here_mm = alignment(at_mm[None])[0] if ours else at_mm
            mimics.append((mimic, pairing.stations[ours], here_mm))
        middle_mm = pairing.difference.middle_mm
        ends = (middle_mm, alignment(middle_mm[None])[0])
        middles.append(
            PairedLocation(
                pairing.stations[ours], ends[ours], pairing.stations[1 - ours], ends[1 - ours]
            )
        )
    lesions = _distinct([*lesions, *_seen_once(now, known, lesions)])
    order = list(Change)
    lesions.sort(key=lambda one: (order.index(one.change), -one.now.place.volume_ml))
    earlier = [lesion.before for lesion in lesions if lesion.before]
    return StudyComparison(
        stations=now,
        lesions=tuple(lesions),
        mimics=tuple(mimics),
        middles=tuple(middles),
        unseen=sum(
            not _is_among(station, item.patch, earlier)
            for station in before
            for item in known.get(station, ())
        ),
    )


def _ahead(pairings: Iterator[Pairing]) -> Iterator[Pairing]:
    """Registers the next pair, mostly outside the GIL, while this one is being judged."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, pairings, None)
        while pairing := coming.result():
            coming = pool.submit(next, pairings, None)
            yield pairing


def _lesions_at(
    site: ChangedPatch, pairing: Pairing, ours: int, placed: Sequence[tuple[int, Known, Patch]]
) -> Iterator[FollowedLesion]:
    """One lesion, or one for each mark where a reader has marked several that touch."""
    here = [(side, item, patch) for side, item, patch in placed if patch.touches(site.patch)]
    marks = [(item, patch) for side, item, patch in here if side == ours]
    parts: list[tuple[Known | None, ChangedPatch]] = [(marks[0][0] if marks else None, site)]
    if len(marks) > 1:
        parts = [
            (item, ChangedPatch(patch, judge(pairing.difference, patch))) for item, patch in marks
        ]
    for mark, part in parts:
        if part.brighter is None:
            continue
        patches = [pairing.from_fixed(side, part.patch) for side in (0, 1)]
        station, prior = pairing.stations[ours], pairing.stations[1 - ours]
        now = observe(station, patches[ours], outline=mark.outline if mark else None)
        before = observe(prior, patches[1 - ours])
        if now is None or before is None:
            continue
        earlier = [item for side, item, at in here if side != ours and at.touches(part.patch)]
        change = Change.UNCHANGED
        if ours in part.brighter:
            change = Change.NEW if before.mask.is_empty else Change.INCREASED
            now = _at_least_its_place(now)
        elif part.brighter:
            change = Change.RESOLVED if now.mask.is_empty else Change.DECREASED
            before = _at_least_its_place(before)
        elif now.mask.is_empty and not (mark or any(item.marked for item in earlier)):
            continue
        yield FollowedLesion(
            now=now,
            before=before,
            change=change,
            in_bone=any(map(seems_in_bone, pairing.difference.scans, patches)),
            mark=mark,
            earlier=_merged(earlier),
        )


def _merged(earlier: Sequence[Known]) -> Known | None:
    """A report's name for a lesion outlives a mark's; of several, the largest's does."""
    if not earlier:
        return None
    first = min(earlier, key=lambda item: (item.outline is not None, -item.patch.volume_ml))
    return replace(first, marked=any(item.marked for item in earlier))


def _at_least_its_place(observation: Observation) -> Observation:
    return (
        replace(observation, mask=observation.place) if observation.mask.is_empty else observation
    )


def _seen_once(
    stations: Sequence[Station],
    known: Mapping[Station, Sequence[Known]],
    found: Sequence[FollowedLesion],
) -> Iterator[FollowedLesion]:
    observations, marks = [lesion.now for lesion in found], {lesion.mark for lesion in found}
    for station in stations:
        for mark in known.get(station, ()):
            if mark not in marks and (now := observe(station, mark.patch, outline=mark.outline)):
                observations.append(now)
                yield FollowedLesion(now=now, mark=mark)
        for patch in station.foci:
            now = None if _is_among(station, patch, observations) else observe(station, patch)
            if now and not now.mask.is_empty:
                yield FollowedLesion(now=now)


def _distinct(lesions: Sequence[FollowedLesion]) -> list[FollowedLesion]:
    """Stations overlap, so a lesion can be seen twice. The view farther from an edge is kept."""

    def merit(lesion: FollowedLesion) -> tuple[bool, float]:
        views = filter(None, (lesion.now, lesion.before))
        return lesion.before is not None, min(
            view.station.margin_mm(view.centre_mm) for view in views
        )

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
    return any(a and b and _is_near(a.station, a.centre_mm, b) for a, b in views)


def _is_among(station: Station, patch: Patch, observations: Iterable[Observation]) -> bool:
    return any(_is_near(station, patch.centre_mm, observation) for observation in observations)


def _is_near(station: Station, point_mm: Floats, observation: Observation) -> bool:
    if not station.shares_frame_with(observation.station):
        return False
    radius_mm = ball_radius_mm(observation.place.volume_ml)
    return bool(np.linalg.norm(point_mm - observation.centre_mm) < radius_mm + 3)
