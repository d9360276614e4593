"""Puts an analysis into words."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

from pipelines.cno.analysis import ResponseAnalysis
from pipelines.cno.method import rule
from pipelines.cno.method.changes import Mimic
from pipelines.cno.method.response import GAINS, LOSSES, Change, FollowedLesion, Response
from pipelines.cno.method.stations import Station
from pipelines.cno.pictures import key_images
from pipelines.cno.regions import next_number, number_after, regions_of
from pipelines.cno.selection import choose_stations, why_unlike
from pipelines.cno.totals import Totals
from pipelines.contract import NoPrior, Prior
from pipelines.findings import Findings
from pipelines.imaging import Study
from pipelines.wording import counted, millilitres, sentence

_NOT_SEARCHED = "Unmarked oedema is not searched for, and may be present at any size or brightness."
_ASK = "Mark each lesion with a caliper or ellipse to have it measured."
_MAY_BE_BOWEL = "bowel or bladder has changed, and an unmarked change near them may be bowel too"
_MENTIONED = (Mimic.FLUID, Mimic.GAS, Mimic.MOTION, Mimic.SUPPRESSION)


def findings_of(analysis: ResponseAnalysis, study: Study, prior: Prior | NoPrior) -> Findings:
    """The response, lesions and key images of a comparison or a baseline."""
    earlier = prior.findings if isinstance(prior, Prior) else None
    first_number, baseline = next_number(earlier), isinstance(prior, NoPrior)
    regions = regions_of(analysis.followed, study.uid, first_number=first_number, baseline=baseline)
    comparison = analysis.comparison
    details: dict[str, Any] = {
        "baseline": baseline,
        "next_lesion_number": number_after(regions, first_number),
        "totals": asdict(Totals.of(comparison.lesions, compared=bool(comparison.middles))),
        "stations": [_station_details(analysis, one, baseline) for one in comparison.stations],
        "large_bright_areas_ml": [round(mass.volume_ml) for _, mass in analysis.masses],
    }
    if isinstance(prior, NoPrior):
        details["prior_search_failed"] = prior.failed
        when, opening = "", f"{'Not compared' if prior.failed else 'Baseline'}. {prior.summary}"
        said = [opening, *_baseline(analysis), *_masses(analysis)]
        advice = [] if analysis.followed else [_ASK]
        notes = [sentence(prior.reason), *_baseline_notes(analysis)]
    else:
        day = prior.study.started.date().isoformat() if prior.study.started else None
        details |= {"prior_study_uid": prior.study.uid, "prior_date": day}
        details["set_aside"] = dict(Counter(one.mimic.value for one in comparison.set_aside))
        when = day or "unknown date"
        said, advice = [*_follow_up(analysis, prior.study, when), *_masses(analysis)], []
        notes = list(_follow_up_notes(analysis))
    return Findings(
        summary=_joined([*said, *advice]),
        report_text=_joined(said),
        conclusion=None if baseline else analysis.response.value,
        model=rule.EVIDENCE,
        regions=regions,
        notes=(*notes, *analysis.notes),
        key_images=key_images(analysis, regions, prior_caption=f"prior, {when}"),
        details=details,
    )


def _baseline(analysis: ResponseAnalysis) -> Iterator[str]:
    if lesions := analysis.followed:
        yield f"{counted(len(lesions), 'marked lesion')}."
        yield from _marked_volumes(lesions)
    else:
        yield _NOT_SEARCHED


def _follow_up(analysis: ResponseAnalysis, prior: Study, when: str) -> Iterator[str]:
    stations, lesions, response = analysis.comparison.stations, analysis.followed, analysis.response
    marked = [one for one in lesions if one.source]
    undecided = response is Response.INDETERMINATE and any(one.may_be_bowel for one in lesions)
    if response is Response.INDETERMINATE and not undecided:
        if analysis.comparison.middles:
            reason = "no marked lesion lies in anatomy that both studies show"
        else:
            unlike = why_unlike([one.stack for one in stations], choose_stations(prior)[0])
            reason = unlike or " and ".join(sorted({station.problem for station in stations}))
        yield f"Indeterminate: the study of {when} cannot be compared, as {reason}."
    else:
        found = [_tally(marked), _signal_changes([one for one in lesions if not one.source])]
        what = "; ".join(filter(None, found)) or "no signal change was found"
        scope = " at the marks" if analysis.unmarked else ""
        opening = "Indeterminate. Change" if undecided else response.capitalize()
        yield f"{opening}{scope} since {when}: {what}."
        if response is Response.WORSE and any(one.change in LOSSES for one in lesions):
            yield "The change is mixed, and any increase counts as worse."
        elif _total_disagrees(response, marked):
            yield "The total moved the other way through differences too small to count."
        if unseen := analysis.comparison.unseen:
            yield f"{counted(unseen, 'marked lesion')} of the prior could not be assessed."
        if missed := sum(not station.compared.any() for station in stations):
            yield f"{missed} of {len(stations)} stations could not be compared."
    yield from _marked_volumes(marked)
    if analysis.unmarked:
        yield f"Not marked, and so not counted: {_signal_changes(analysis.unmarked)}."
    if undecided:
        yield f"{_MAY_BE_BOWEL.capitalize()}. Mark it if it lies in bone."
    elif len(marked) < len(lesions):
        yield "A signal change may lie outside bone."
    if response is Response.STABLE:
        yield _limits(analysis)
        yield from _put_down(analysis)


def _put_down(analysis: ResponseAnalysis) -> Iterator[str]:
    if large_ml := [
        one.volume_ml
        for one in analysis.comparison.set_aside
        if one.mimic in _MENTIONED and one.volume_ml > rule.SURE_VOLUME_ML
    ]:
        yield (
            f"Differences of up to {millilitres(max(large_ml))} were put down to fluid, bowel, "
            "motion or fat suppression."
        )


def _total_disagrees(response: Response, marked: Sequence[FollowedLesion]) -> bool:
    change_ml = round(Totals.of(marked, compared=True).oedema_change_ml or 0, 1)
    return response is (Response.IMPROVED if change_ml > 0 else Response.WORSE) and change_ml != 0


def _limits(analysis: ResponseAnalysis) -> str:
    search = (
        f"under {rule.SURE_VOLUME_ML:g} mL, or under {analysis.comparison.faintest_change:.0%} of "
        "muscle's signal, can be missed"
    )
    if not any(one.source for one in analysis.followed):
        return f"A change {search}, and unchanged oedema is not listed."
    return (
        f"Unchanged means within {rule.VOLUME_CHANGE:.0%} in volume and {rule.RATIO_CHANGE:.0%} in "
        f"signal ({2 * rule.RATIO_CHANGE:.0%} under {rule.SMALL_ML:g} mL). Elsewhere, a change "
        f"{search}."
    )


def _marked_volumes(lesions: Sequence[FollowedLesion]) -> Iterator[str]:
    if total := _oedema(lesions):
        yield f"Marked oedema totals {total}."
    if others := [one for one in lesions if one.source and not one.is_oedema]:
        volume = millilitres(sum(one.now.mask.volume_ml for one in others))
        yield f"Not taken for marrow oedema: {counted(len(others), 'marked lesion')} of {volume}."


def _oedema(lesions: Sequence[FollowedLesion]) -> str:
    """Such as "about 12 mL, from 20 mL (-8 mL)"."""
    totals = Totals.of(lesions, compared=False)
    if totals.oedema_ml is None:
        return ""
    grown = totals.oedema_ml and any(one.source and one.source.grown for one in lesions)
    text = f"{'about ' if grown else ''}{millilitres(totals.oedema_ml)}"
    if totals.prior_oedema_ml is None or totals.oedema_change_ml is None:
        return text
    change = f"from {millilitres(totals.prior_oedema_ml)} ({totals.oedema_change_ml:+z.1f} mL)"
    if all(one.before for one in lesions if one.is_oedema):
        return f"{text}, {change}"
    both_ml = max(totals.prior_oedema_ml + totals.oedema_change_ml, 0)
    return f"{text}; what both studies show is {millilitres(both_ml)}, {change}"


def _signal_changes(lesions: Sequence[FollowedLesion]) -> str:
    """Such as "signal rose in 2 places (3.1 mL)"."""
    totals = Totals.of(lesions, compared=True)
    ways = (("rose", GAINS, totals.signal_gain_ml), ("fell", LOSSES, totals.signal_loss_ml))
    parts = []
    for verb, way, volume_ml in ways:
        if volume_ml:
            places = counted(sum(one.change in way for one in lesions), "place")
            parts.append(f"{verb} in {places} ({millilitres(volume_ml)})")
    return f"signal {' and '.join(parts)}" if parts else ""


def _masses(analysis: ResponseAnalysis) -> Iterator[str]:
    if analysis.masses:
        (station, mass), more = analysis.masses[0], len(analysis.masses) - 1
        yield (
            f"A large bright area of about {millilitres(mass.volume_ml)} in {station.name}"
            f"{f', the largest of {more + 1},' if more else ''} needs a look: it may be a mass, "
            "extensive oedema, unsuppressed fat or a normal organ."
        )


def _baseline_notes(analysis: ResponseAnalysis) -> Iterator[str]:
    for station in analysis.comparison.stations:
        if total := _oedema(_lesions_at(analysis, station)):
            yield f"{_name(station)}: marked oedema totals {total}."
    if analysis.followed:
        yield _NOT_SEARCHED


def _follow_up_notes(analysis: ResponseAnalysis) -> Iterator[str]:
    comparison = analysis.comparison
    for station in comparison.stations:
        if not (share := station.compared.mean()):
            yield f"{_name(station)}: indeterminate, as {station.problem}."
            continue
        here = _lesions_at(analysis, station)
        changes = _signal_changes([one for one in here if not one.source])
        yield _joined(
            (
                f"{_name(station)}: {analysis.response_at(station)}.",
                (total := _oedema(here)) and f"Marked oedema totals {total}.",
                changes and f"Unmarked {changes}.",
                f"About {1 - share:.0%} of it was not covered twice and is not assessed."
                * bool(share < 0.9),
            )
        )
        if station.stack.gaps:
            yield f"Slices are missing from {station.name}, and that anatomy is not assessed."
    if failed := {
        one.station.name for one in comparison.set_aside if one.mimic is Mimic.SUPPRESSION
    }:
        yield (
            f"Fat suppression or coil signal differs between the studies in "
            f"{', '.join(sorted(failed))}. A change in the marrow beside it can be missed."
        )
    if analysis.response in (Response.IMPROVED, Response.WORSE):
        yield _limits(analysis)
        yield from _put_down(analysis)


def _station_details(
    analysis: ResponseAnalysis, station: Station, baseline: bool
) -> dict[str, Any]:
    response, compared = None if baseline else analysis.response_at(station), station.compared
    lesions = [one for one in analysis.comparison.lesions if one.now.station is station]
    reason = "the prior does not show its marked lesions" if compared.any() else station.problem
    if any(one.may_be_bowel for one in _lesions_at(analysis, station)):
        reason = _MAY_BE_BOWEL
    return {
        "name": station.name,
        "series_uid": station.stack.series_uid,
        "conclusion": response and response.value,
        "reason": reason if response is Response.INDETERMINATE else None,
        "compared_share": round(float(compared.mean()), 2),
        "totals": asdict(Totals.of(lesions, compared=bool(compared.any()))),
    }


def _lesions_at(analysis: ResponseAnalysis, station: Station) -> list[FollowedLesion]:
    return [one for one in analysis.followed if one.now.station is station]


def _name(station: Station) -> str:
    stack = station.stack
    series = "" if stack.series_number is None else f", series {stack.series_number}"
    return f"{station.name.capitalize()} ({stack.grid.plane}{series})"


def _tally(lesions: Sequence[FollowedLesion]) -> str:
    """Such as "1 marked lesion new, 2 unchanged"."""
    counts = Counter(lesion.change for lesion in lesions)
    return ", ".join(
        f"{counts[change] if at else counted(counts[change], 'marked lesion')} {change}"
        for at, change in enumerate(change for change in Change if counts[change])
    )


def _joined(sentences: Iterable[str]) -> str:
    return " ".join(filter(None, sentences))
