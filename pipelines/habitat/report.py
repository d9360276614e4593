"""Analysed tumours as findings."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pipelines import codes
from pipelines.contract import NoPrior
from pipelines.findings import Evidence, Findings, Measurement, Origin, Provenance, Region
from pipelines.habitat.analysis import HabitatAnalysis, Part, Tumour
from pipelines.habitat.habitats import FAT, HABITATS, NOVEL
from pipelines.habitat.pictures import (
    ENHANCEMENT_FRACTION,
    OUTLINE_COLOUR,
    key_images,
    parametric_maps,
)
from pipelines.habitat.response import Followed
from pipelines.habitat.series import HabitatSeries, delay_s
from pipelines.identity import derived_uid
from pipelines.imaging import Study
from pipelines.wording import millilitres, sentence

_SHARE = codes.private_code("share", "Share of the tumour's volume")
_VOLUME_CHANGE = codes.private_code("volume-change", "Change in volume")
_SHARE_CHANGE = codes.private_code("share-change", "Change in share of the tumour's volume")
_ADC_CHANGE = codes.private_code("adc-change", "Change in mean ADC")
_POINTS = codes.Code("{points}", "UCUM", "pts")
_MAX_PICTURED = 4
_WORTH_A_WORD = 0.01
_MUCH_NOVEL = 0.25


@dataclass(frozen=True, kw_only=True)
class PriorSummary:
    """What became of the search for a prior study."""

    prior_date: str = ""
    """Empty without a prior."""
    sentence: str = ""
    """Why there is none, for the summary."""
    notes: tuple[str, ...] = ()
    search_failed: bool = False

    @classmethod
    def without(cls, prior: NoPrior) -> PriorSummary:
        notes = (sentence(prior.reason),)
        return cls(sentence=prior.summary, notes=notes, search_failed=prior.failed)

    @classmethod
    def with_prior(
        cls,
        study: Study,
        followed: Sequence[Followed],
        earlier: Sequence[Tumour],
        cautions: Sequence[str],
    ) -> PriorSummary:
        notes, compared = [], [(one.now, one.compared) for one in followed if one.compared]
        if any(tumour.lesion.mark for pair in compared for tumour in pair):
            cautions = [*cautions, "an outline was grown from a mark"]
        if cautions and compared:
            notes.append(f"Compare with caution: {'; '.join(cautions)}.")
        if lost := len(earlier) - sum(one.before is not None for one in followed):
            notes.append(f"Outlines of the prior study with no match in this one: {lost}.")
        day = study.started.date().isoformat() if study.started else "an unknown date"
        return cls(prior_date=day, notes=tuple(notes))


def findings_of(
    analysis: HabitatAnalysis,
    followed: Sequence[Followed],
    comparison: PriorSummary,
    model: Evidence,
) -> Findings:
    """The habitats, their changes, key images and maps of one study."""
    series, by_rule = analysis.scans.series, model.provenance is Provenance.RULE
    several = len(followed) > 1
    regions = [tuple(_regions(one, series, by_rule=by_rule, several=several)) for one in followed]
    pages = (
        page
        for one, own in list(zip(followed, regions, strict=True))[:_MAX_PICTURED]
        for page in key_images(one, own, prior_date=comparison.prior_date)
    )
    notes = [*analysis.notes, *comparison.notes]
    for one in followed:
        name = f"{one.now.lesion.label}: " * several
        notes += (name + note for note in _notes(one, is_first=one is followed[0]))
    if any(one.now.habitats and one.now.habitats[FAT].share >= _WORTH_A_WORD for one in followed):
        notes.append("ADC and enhancement in fat are mostly noise; its wedge has a fixed radius.")
    return Findings(
        summary=_summary(followed, comparison),
        model=model if any(one.now.habitats for one in followed) else None,
        regions=tuple(region for own in regions for region in own),
        notes=tuple(notes),
        key_images=tuple(pages),
        maps=parametric_maps(analysis),
        details={
            "prior_date": comparison.prior_date or None,
            "prior_search_failed": comparison.search_failed,
            "adc": "fitted" if series.is_fitted else "scanner",
            "b_values": list(series.b_values),
            "contrast_delay_s": delay_s(series.post),
            "tumours": [_details(one) for one in followed],
        },
    )


def _regions(
    one: Followed, series: HabitatSeries, *, by_rule: bool, several: bool
) -> Iterator[Region]:
    lesion, before = one.now.lesion, one.compared
    whole = replace(
        lesion.as_region(series.reference, finding=codes.MASS),
        tracking_uid=one.tracking_uid,
        colour=OUTLINE_COLOUR,
        measurements=(codes.volume(lesion.mask), *_means(one.now.whole)),
        notes=(),
    )
    if not one.now.habitats:
        yield whole
    for code, part in enumerate(one.now.habitats):
        habitat, earlier = HABITATS[code], before.habitats[code] if before else None
        words = habitat.measured if by_rule else habitat.learnt
        changes = _changes(part, earlier, with_adc=code != FAT) if earlier else ()
        yield replace(
            whole,
            label=f"{habitat.label} ({lesion.label})" if several else habitat.label,
            description=f"{lesion.label}: {words}" if several else words,
            tracking_uid=derived_uid("habitat", one.tracking_uid, habitat.label),
            finding=habitat.finding(by_rule=by_rule),
            category=codes.TISSUE if code == FAT else None,
            colour=habitat.colour,
            origin=Origin.AUTOMATIC,
            mask=part.mask,
            measurements=(*_measurements(part), *changes),
            details={"habitat": habitat.label, "tumour": lesion.label}
            | ({"prior": _numbers(earlier)} if earlier else {}),
        )


def _measurements(part: Part) -> tuple[Measurement, ...]:
    share = Measurement("share_percent", "Share", 100 * part.share, _SHARE, codes.PERCENT)
    return codes.volume(part.mask), share, *_means(part)


def _means(part: Part) -> Iterator[Measurement]:
    for key, label, value, factor, concept, unit in (
        ("adc_um2_s", "ADC", part.adc_mm2_s, 1e6, codes.ADC, codes.UM2_PER_S),
        ("fat_fraction_percent", "FF", part.fat_fraction, 100, codes.FAT_FRACTION, codes.PERCENT),
        (
            "enhancement_fraction",
            "EF",
            part.enhancement_fraction,
            1,
            ENHANCEMENT_FRACTION,
            codes.RATIO,
        ),
    ):
        if value is not None:
            rounded = round(value * factor, 3)
            yield Measurement(f"mean_{key}", f"Mean {label}", rounded, concept, unit, codes.MEAN)


def _changes(now: Part, before: Part, *, with_adc: bool) -> Iterator[Measurement]:
    gained_ml = now.mask.volume_ml - before.mask.volume_ml
    yield Measurement(
        "volume_change_ml", "Volume change", gained_ml, _VOLUME_CHANGE, codes.MILLILITRE
    )
    points = round(100 * (now.share - before.share), 1)
    yield Measurement("share_change_points", "Share change", points, _SHARE_CHANGE, _POINTS)
    if with_adc and now.adc_mm2_s is not None and before.adc_mm2_s is not None:
        rise = round(1e6 * (now.adc_mm2_s - before.adc_mm2_s))
        yield Measurement("adc_change_um2_s", "ADC change", rise, _ADC_CHANGE, codes.UM2_PER_S)


def _numbers(part: Part) -> dict[str, float]:
    return {measurement.key: measurement.value for measurement in _measurements(part)}


def _details(one: Followed) -> dict[str, Any]:
    now, before = one.now, one.compared
    return {
        "label": now.lesion.label,
        "tracking_uid": one.tracking_uid,
        "outline_uid": now.lesion.tracking_uid,
        "measurements": _numbers(now.whole),
        "prior": _numbers(before.whole) if before else None,
        "habitats_withheld": now.withheld,
        "change_withheld": one.why_no_change,
        "motion": {
            motion.name: {
                "corrected": motion.corrects,
                "shift_mm": round(motion.found.shift_mm, 2),
                "similarity_before": round(motion.found.similarity_before, 3),
                "similarity": round(motion.found.similarity, 3),
            }
            for motion in now.aligned.motions
        },
    }


def _notes(one: Followed, *, is_first: bool) -> Iterator[str]:
    """The summary speaks for the first tumour."""
    now = one.now
    yield from (note for note in now.notes if note != now.withheld)
    if now.withheld and not is_first:
        yield f"Habitats are withheld. {now.withheld}"
    elif one.why_no_change and not is_first:
        yield f"The change is withheld: {one.why_no_change}."
    if now.habitats and now.habitats[NOVEL].share > _MUCH_NOVEL:
        yield "Much of the tumour is unlike any habitat: check the maps for artefact or motion."


def _summary(followed: Sequence[Followed], comparison: PriorSummary) -> str:
    first = followed[0]
    now, before, when = first.now, first.compared, comparison.prior_date
    subject = "The tumour" if len(followed) == 1 else f"The largest of {len(followed)} tumours"
    bound = "at least " if now.lesion.cut_off else "an estimated " if now.lesion.mark else ""
    size = f"{subject} measures {bound}{millilitres(now.whole.mask.volume_ml)}"
    if now.withheld:
        return f"{size}. Habitats are withheld. {now.withheld}"
    if before:
        shifts = ", ".join(
            f"{habitat.short} {then.share:.0%} to {part.share:.0%}"
            for habitat, part, then in zip(HABITATS, now.habitats, before.habitats, strict=True)
            if abs(part.share - then.share) >= _WORTH_A_WORD
        )
        change = f"Shares changed: {shifts}" if shifts else "No habitat's share changed by 1 point"
        earlier = millilitres(before.whole.mask.volume_ml)
        return f"{size}, from {earlier} on {when}. {change}."
    ranked = sorted(zip(HABITATS, now.habitats, strict=True), key=lambda pair: -pair[1].share)
    shares = ", ".join(f"{p.share:.0%} {h.short}" for h, p in ranked if p.share >= _WORTH_A_WORD)
    withheld = f"The change since {when} is withheld: {first.why_no_change}."
    return f"{size}: {shares}. {withheld if first.why_no_change else comparison.sentence}"
