"""Runs the default method on the stacks that `select` chose."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pipelines.cno.method.known import marked_lesions, reported_lesions
from pipelines.cno.method.response import (
    Change,
    FollowedLesion,
    Known,
    Response,
    StudyComparison,
    compare,
    response_of,
)
from pipelines.cno.method.stations import Pairing, Station, load_stations
from pipelines.cno.selection import CnoInputs
from pipelines.errors import InputError


@dataclass(frozen=True, kw_only=True)
class ResponseAnalysis:
    """The comparison of two studies, and the lesions that count towards the response."""

    comparison: StudyComparison
    followed: tuple[FollowedLesion, ...]
    unmarked: tuple[FollowedLesion, ...]
    """Those that changed, but that the reader's marks leave out."""
    notes: tuple[str, ...]

    @property
    def response(self) -> Response:
        return response_of(self.followed) if self.comparison.middles else Response.INDETERMINATE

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
    now, before = load_stations(inputs.stacks), load_stations(inputs.prior_stacks)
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
        if lesion.mark or (lesion.earlier and lesion.earlier.marked):
            return True
        # Marks on the prior alone cannot speak for what has appeared since.
        return not marks and (not marked_before or lesion.change is Change.NEW)

    quiet = (Change.UNCHANGED, Change.NOT_ASSESSED)
    return ResponseAnalysis(
        comparison=comparison,
        followed=tuple(filter(is_followed, comparison.lesions)),
        unmarked=tuple(
            one for one in comparison.lesions if not is_followed(one) and one.change not in quiet
        ),
        notes=tuple(notes),
    )
