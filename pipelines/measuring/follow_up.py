"""Adds the comparison with the prior to a pipeline's findings."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from pipelines.contract import NoPrior, Prior, Request
from pipelines.errors import InputError
from pipelines.findings import Findings, KeyImage, Region, SlicePanel
from pipelines.measuring.change import Change, Trend
from pipelines.measuring.pairing import Unpaired, pair_lesions
from pipelines.measuring.pictures import Window, measured_panel, view_width_mm
from pipelines.measuring.priors import Select, prior_inputs
from pipelines.measuring.sized import SizedLesion
from pipelines.wording import counted, sentence

InputsT = TypeVar("InputsT")

_ON_A_PAGE = 4
_MOST_PAGES = 6
_CUT_OFF = "it reaches the edge of the series in one of the two studies"
_WORDS = {
    Trend.LARGER: "is larger",
    Trend.SMALLER: "is smaller",
    Trend.UNCLEAR: "has not changed by more than the uncertainty of measuring",
}


def followed(
    findings: Findings,
    lesions: Sequence[SizedLesion],
    request: Request[Any],
    select: Select[InputsT],
    measure: Callable[[InputsT], Sequence[SizedLesion]],
    *,
    window: Window = None,
) -> Findings:
    """The findings with each lesion's change, and the tracking UID that it had in the prior.

    `lesions` lie on one series and are among the findings' regions. `measure` gives those of the
    inputs that `select` chooses in the prior, so that both studies are measured alike.
    """
    chosen = prior_inputs(request, select) if request.asked else None
    if isinstance(chosen, NoPrior):
        return _noted(findings, chosen.reason)
    now = [item for item in lesions if item.diameters]
    if chosen is None or not now or not isinstance(prior := request.prior, Prior):
        return findings
    day = f"{prior.study.started:%Y-%m-%d}"
    try:
        before = [item for item in measure(chosen.inputs) if item.diameters]
        if not before:
            return _noted(findings, f"No lesion could be outlined in the study of {day}.")
        masks, earlier = ([item.lesion.mask for item in items] for items in (now, before))
        # Only this may read all of the prior's slices, and so meet a damaged one.
        found = pair_lesions(now[0].volume, masks, before[0].volume, earlier)
    except InputError as error:
        return _noted(findings, f"The study of {day} could not be measured. {sentence(str(error))}")

    regions = {region.tracking_uid: region for region in findings.regions}
    kept = _tracking_uids(prior.findings or {})
    changes: list[tuple[Region, Change]] = []
    for item, partner in zip(now, found, strict=True):
        own_uid = item.lesion.tracking_uid
        region = regions[own_uid]
        if isinstance(partner, Unpaired):
            regions[own_uid] = _not_compared(region, partner)
            continue
        old = before[partner]
        uid = kept.get(old.lesion.tracking_uid, old.lesion.tracking_uid)
        region = replace(region, tracking_uid=uid, own_uid=own_uid)
        if item.lesion.cut_off or old.lesion.cut_off:
            regions[own_uid] = _not_compared(region, _CUT_OFF)
            continue
        change = Change(item, old)
        regions[own_uid] = replace(
            region,
            measurements=(*region.measurements, *change.measurements),
            evaluations=(*region.evaluations, change.evaluation),
        )
        changes.append((regions[own_uid], change))

    changes.sort(
        key=lambda pair: ([*Trend].index(pair[1].trend), -pair[1].now.lesion.mask.volume_ml)
    )
    said = _sentence(changes, len(lesions), day)
    unmatched = len(before) - sum(not isinstance(partner, Unpaired) for partner in found)
    note = f"Measured on {day} and not paired with a lesion here: {counted(unmatched, 'lesion')}."
    pages = (replace(page, regions=_renewed(page.regions, regions)) for page in findings.key_images)
    return replace(
        findings,
        summary=f"{findings.summary} {said}",
        report_text=f"{findings.dictated} {said}",
        regions=tuple(regions.values()),
        notes=(*findings.notes, *[note] * bool(unmatched)),
        key_images=(*_side_by_side(changes, day, window), *pages),
    )


def _noted(findings: Findings, note: str) -> Findings:
    return replace(findings, notes=(*findings.notes, note))


def _not_compared(region: Region, why: str) -> Region:
    return replace(region, notes=(*region.notes, f"It was not compared: {why}."))


def _tracking_uids(entry: Mapping[str, Any]) -> dict[str, str]:
    """What the prior's result called each of its lesions, which may come from its own prior."""
    return {
        region.get("own_uid", region["tracking_uid"]): region["tracking_uid"]
        for region in entry.get("regions", ())
    }


def _renewed(
    shown: tuple[Region, ...] | None, regions: Mapping[str, Region]
) -> tuple[Region, ...] | None:
    return shown and tuple(regions.get(region.tracking_uid, region) for region in shown)


def _sentence(changes: Sequence[tuple[Region, Change]], count: int, day: str) -> str:
    if not changes:
        return f"No lesion could be compared with the study of {day}."
    region, change = changes[0]
    if count == 1:
        which = "marked" if change.now.lesion.mark else "outlined"
        return f"Compared with {day}, the {which} lesion {_WORDS[change.trend]} ({change.text})."
    trends = Counter(change.trend for _, change in changes)
    counts = [
        f"{trends[trend]} {words}"
        for trend, words in (
            (Trend.LARGER, "larger"),
            (Trend.SMALLER, "smaller"),
            (Trend.UNCLEAR, "with no measurable change"),
        )
        if trends[trend]
    ]
    counts += [f"{count - len(changes)} not compared"] * (count > len(changes))
    example = f"; {region.label} {_WORDS[change.trend]} ({change.text})"
    return f"Compared with {day}: {', '.join(counts)}{example * (change.trend is Trend.LARGER)}."


def _side_by_side(
    changes: Sequence[tuple[Region, Change]], day: str, window: Window
) -> Iterator[KeyImage]:
    """Each lesion then and now, at one scale."""

    def panels(region: Region, change: Change) -> Iterator[SlicePanel]:
        width_mm = max(view_width_mm(item) for item in (change.before, change.now))
        for when, item in ((day, change.before), ("now", change.now)):
            caption = f"{region.label}, {when}: " + item.image_text.replace(" ", "\u00a0")
            panel = measured_panel(item, region.colour, window)
            yield replace(panel, caption=caption, width_mm=width_mm)

    for first in range(0, min(len(changes), _ON_A_PAGE * _MOST_PAGES), _ON_A_PAGE):
        page = changes[first : first + _ON_A_PAGE]
        yield KeyImage(
            panels=tuple(panel for pair in page for panel in panels(*pair)),
            columns=2 if len(page) == 1 else 4,
            subtitle=f"Compared with {day}",
            regions=tuple(region for region, _ in page),
        )
