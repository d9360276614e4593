"""Puts an analysis into words."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from pipelines.cno.analysis import ResponseAnalysis
from pipelines.cno.method import rule
from pipelines.cno.method.changes import Mimic
from pipelines.cno.method.response import Change, FollowedLesion, Response
from pipelines.cno.method.stations import Station
from pipelines.cno.pictures import key_images
from pipelines.cno.regions import next_number, number_after, regions_of
from pipelines.cno.selection import choose_stations, why_unlike
from pipelines.contract import NoPrior, Prior
from pipelines.findings import Findings
from pipelines.imaging import Stack, Study
from pipelines.wording import counted, sentence

_LIMITS = (
    "Bright foci are found by shape and surroundings, not by recognising bone: a round pocket of "
    "fluid, a node or a disc can be listed, and a thin or faint lesion can be missed."
)


def findings_of(analysis: ResponseAnalysis, study: Study, prior: Prior | NoPrior) -> Findings:
    """The response, lesions and key images of a comparison or a baseline."""
    earlier = prior.findings if isinstance(prior, Prior) else None
    first_number, baseline = next_number(earlier), isinstance(prior, NoPrior)
    regions = regions_of(analysis.followed, study.uid, first_number=first_number, baseline=baseline)
    stations = analysis.comparison.stations
    details: dict[str, Any] = {
        "baseline": baseline,
        "next_lesion_number": number_after(regions, first_number),
        "stations": [_station_details(analysis, one, baseline=baseline) for one in stations],
    }
    if isinstance(prior, NoPrior):
        details["prior_search_failed"] = prior.failed
        summary, when, notes = _baseline_summary(len(regions), prior), "", [sentence(prior.reason)]
    else:
        day = prior.study.started.date().isoformat() if prior.study.started else None
        details |= {"prior_study_uid": prior.study.uid, "prior_date": day}
        details["set_aside"] = dict(Counter(why.value for why, *_ in analysis.comparison.mimics))
        when = day or "unknown date"
        summary, notes = _summary(analysis, prior.study, when), list(_notes(analysis))
    return Findings(
        summary=summary,
        conclusion=None if baseline else analysis.response.value,
        model=rule.EVIDENCE,
        regions=regions,
        notes=(*notes, *analysis.notes, _LIMITS),
        key_images=key_images(
            analysis.comparison, analysis.followed, regions, prior_caption=f"prior, {when}"
        ),
        details=details,
    )


def _baseline_summary(lesions: int, prior: NoPrior) -> str:
    found = counted(lesions, "bright lesion") if lesions else "No bright lesion"
    return f"{'Not compared' if prior.failed else 'Baseline'}. {prior.summary} {found} found."


def _summary(analysis: ResponseAnalysis, prior: Study, when: str) -> str:
    stations = analysis.comparison.stations
    if analysis.response is Response.INDETERMINATE:
        unlike = why_unlike([one.stack for one in stations], choose_stations(prior)[0])
        reason = unlike or " and ".join(sorted({station.problem for station in stations}))
        return f"Indeterminate: the study of {when} cannot be compared, as {reason}."
    found = _tally(analysis.followed) or "no new or changed lesion"
    summary = f"{analysis.response.capitalize()} since {when}: {found}."
    if missed := sum(not station.compared.any() for station in stations):
        summary += f" {missed} of {len(stations)} stations could not be compared."
    if analysis.unmarked:
        summary += f" Not marked, and so not counted: {_tally(analysis.unmarked)}."
    return summary


def _notes(analysis: ResponseAnalysis) -> Iterator[str]:
    comparison = analysis.comparison
    for station in comparison.stations:
        name, share = _name(station.name, station.stack), station.compared.mean()
        if not share:
            yield f"{name}: indeterminate, as {station.problem}."
        elif share < 0.9:
            rest = f"About {1 - share:.0%} of it was not covered twice and is not assessed."
            yield f"{name}: {analysis.response_at(station)}. {rest}"
        else:
            yield f"{name}: {analysis.response_at(station)}."
        if station.stack.gaps:
            yield f"Slices are missing from {station.name}, and that anatomy is not assessed."
    if comparison.unseen and comparison.middles:
        yield f"{counted(comparison.unseen, 'lesion')} of the prior study could not be assessed."
    failed = {station.name for why, station, _ in comparison.mimics if why is Mimic.SUPPRESSION}
    if failed:
        yield (
            f"Fat suppression or coil signal differs between the studies in "
            f"{', '.join(sorted(failed))}. A change in the marrow beside it can be missed."
        )


def _station_details(
    analysis: ResponseAnalysis, station: Station, *, baseline: bool
) -> dict[str, Any]:
    response = None if baseline else analysis.response_at(station)
    return {
        "name": station.name,
        "series_uid": station.stack.series_uid,
        "conclusion": response and response.value,
        "reason": station.problem if response is Response.INDETERMINATE else None,
        "compared_share": round(float(station.compared.mean()), 2),
    }


def _name(name: str, stack: Stack) -> str:
    series = "" if stack.series_number is None else f", series {stack.series_number}"
    return f"{name.capitalize()} ({stack.grid.plane}{series})"


def _tally(lesions: Sequence[FollowedLesion]) -> str:
    """Such as "1 lesion new, 2 unchanged"."""
    counts = Counter(lesion.change for lesion in lesions)
    return ", ".join(
        f"{counts[change] if at else counted(counts[change], 'lesion')} {change}"
        for at, change in enumerate(change for change in Change if counts[change])
    )
