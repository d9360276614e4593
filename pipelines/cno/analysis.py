"""Runs the default method on the stacks that `select` chose."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pipelines.cno.method.comparison import StudyComparison, compare
from pipelines.cno.method.known import Known, marked_lesions, reported_lesions
from pipelines.cno.method.patch import Patch
from pipelines.cno.method.response import GAINS, FollowedLesion, Response, response_of
from pipelines.cno.method.stations import Pairing, Station, load_stations
from pipelines.cno.method.tissue import bright_masses
from pipelines.cno.selection import CnoInputs
from pipelines.errors import InputError


@dataclass(frozen=True, kw_only=True)
class ResponseAnalysis:
    """The comparison of two studies, and the lesions that count towards the response."""

    comparison: StudyComparison
    followed: tuple[FollowedLesion, ...]
    unmarked: tuple[FollowedLesion, ...]
    """The signal changes that the reader's marks leave out."""
    masses: tuple[tuple[Station, Patch], ...]
    """Large bright areas that no region covers, largest first."""
    notes: tuple[str, ...]

    @property
    def response(self) -> Response:
        response = response_of(self.followed)
        nothing_seen = self.comparison.unseen and not self.followed
        return response if self.comparison.middles and not nothing_seen else Response.INDETERMINATE

    def response_at(self, station: Station) -> Response:
        if not station.compared.any():
            return Response.INDETERMINATE
        return response_of(lesion for lesion in self.followed if lesion.now.station is station)


def analyse(
    inputs: CnoInputs,
    earlier_findings: Mapping[str, Any] | None = None,
    *,
    watch: Callable[[Pairing, bool, Sequence[Known]], None] | None = None,
) -> ResponseAnalysis:
    """Compare a study's stations with the prior's.

    `watch` sees each pairing, whether its fixed scan is this study's, and the marks on it.
    """
    now = load_stations(inputs.stacks, inputs.t1_stacks)
    before = load_stations(inputs.prior_stacks, inputs.prior_t1_stacks)
    if not now:
        raise InputError("The STIR or fat-suppressed images show no anatomy")
    marks, notes = marked_lesions(inputs.marks, now)
    earlier = marked_lesions(inputs.prior_marks, before)[0]
    earlier += reported_lesions(earlier_findings, before)
    known: dict[Station, list[Known]] = defaultdict(list)
    for station, item in (*marks, *earlier):
        known[station].append(item)

    def show(pairing: Pairing) -> None:
        side = 0 if pairing.stations[0] in now else 1
        if watch:
            watch(pairing, side == 0, known.get(pairing.stations[side], ()))

    comparison = compare(now, before, known, watch=show)
    marked_before = any(item.marked for _, item in earlier)

    def is_followed(lesion: FollowedLesion) -> bool:
        # Marks on the prior alone cannot speak for what has appeared since.
        return bool(lesion.source) or (not marks and (not marked_before or lesion.change in GAINS))

    followed = tuple(filter(is_followed, comparison.lesions))
    masses = [
        (station, mass)
        for station in now
        for mass in bright_masses(station)
        if not any(_is_most_of(mass, station, lesion) for lesion in followed)
    ]
    return ResponseAnalysis(
        comparison=comparison,
        followed=followed,
        unmarked=tuple(one for one in comparison.lesions if one not in followed),
        masses=tuple(sorted(masses, key=lambda one: -one[1].volume_ml)),
        notes=tuple(notes),
    )


def _is_most_of(mass: Patch, station: Station, lesion: FollowedLesion) -> bool:
    inside = Patch.of_mask(lesion.now.place).contains(mass.points_mm)
    return station.shares_frame_with(lesion.now.station) and bool(inside.mean() > 0.5)
