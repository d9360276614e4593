"""Analysed tumours as findings."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pipelines import codes
from pipelines.contract import NoPrior
from pipelines.findings import (
    Evaluation,
    Evidence,
    Findings,
    Measurement,
    Origin,
    Provenance,
    Region,
)
from pipelines.habitat.analysis import HabitatAnalysis, Part, Tumour
from pipelines.habitat.following.change import Change
from pipelines.habitat.following.response import Followed
from pipelines.habitat.habitats import FAT, HABITATS, HabitatClass
from pipelines.habitat.presenting import text
from pipelines.habitat.presenting.pictures import (
    ENHANCEMENT_FRACTION,
    OUTLINE_COLOUR,
    key_images,
    parametric_maps,
)
from pipelines.identity import derived_uid
from pipelines.imaging import Study
from pipelines.measuring import SizedLesion
from pipelines.wording import sentence

_SHARE = codes.private_code("share", "Share of the tumour's volume")
_VOLUME_CHANGE = codes.private_code("volume-change", "Change in volume")
_SHARE_CHANGE = codes.private_code("share-change", "Change in share of the tumour's volume")
_SHARE_VERDICT = codes.private_code("share-verdict", "Share since the prior")
_ADC_CHANGE = codes.private_code("adc-change", "Change in mean ADC")
_POINTS = codes.Code("{points}", "UCUM", "pts")
_MAX_PICTURED = 4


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
    ) -> PriorSummary:
        notes = []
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
    sized = [
        SizedLesion(one.now.lesion, series.reference, analysis.scans.reference) for one in followed
    ]
    regions = [
        _regions(one, size, by_rule=by_rule, several=several)
        for one, size in zip(followed, sized, strict=True)
    ]
    pages = (
        page
        for one, size, (own, compared) in list(zip(followed, sized, regions, strict=True))[
            :_MAX_PICTURED
        ]
        for page in key_images(one, size, own, compared or own, prior_date=comparison.prior_date)
    )
    adc = "fitted" if series.is_fitted else "scanner"
    notes = [*analysis.notes, *comparison.notes]
    for one in followed:
        name = f"{one.now.lesion.label}: " * several
        notes += (name + note for note in text.notes(one, is_first=one is followed[0]))
    return Findings(
        summary=text.summary(followed, comparison.prior_date, comparison.sentence),
        report_text=text.report_text(followed, sized[0], comparison.prior_date),
        model=model if any(one.now.division.habitats for one in followed) else None,
        regions=tuple(region for own, compared in regions for region in (*own, *compared)),
        notes=tuple(notes),
        key_images=tuple(pages),
        maps=parametric_maps(analysis),
        details={
            "prior_date": comparison.prior_date or None,
            "prior_search_failed": comparison.search_failed,
            "adc": adc if series.measured.diffusion else None,
            "b_values": list(series.b_values),
            "contrast_delay_s": series.delay_s,
            "tumours": [_details(*pair) for pair in zip(followed, sized, strict=True)],
        },
    )


def _regions(
    one: Followed, sized: SizedLesion, *, by_rule: bool, several: bool
) -> tuple[tuple[Region, ...], tuple[Region, ...]]:
    """Its habitats; and those that were compared, if by fewer maps or at another gain."""
    lesion, division, change = one.now.lesion, one.now.division, one.change
    whole = sized.as_region(finding=codes.MASS)
    whole = replace(whole, tracking_uid=one.tracking_uid, colour=OUTLINE_COLOUR, notes=())
    if lesion.growth_problem:
        return (whole,), ()
    if not division.habitats:
        return (replace(whole, measurements=(*whole.measurements, *_means(division.whole))),), ()

    def region(habitat: HabitatClass, part: Part, suffix: str, change: Change | None) -> Region:
        label, tumour = habitat.label + suffix, f" ({lesion.label})" * several
        words, is_fat = habitat.measured if by_rule else habitat.learnt, habitat is HABITATS[FAT]
        measurements, details = (
            _measurements(part, one.now),
            {"habitat": habitat.label, "tumour": lesion.label},
        )
        if change:
            earlier = change.before.habitats[habitat]
            measurements += tuple(_changes(part, earlier, with_adc=not is_fat))
        return replace(
            whole,
            label=label + tumour,
            shown_label=habitat.shown and habitat.shown + suffix + tumour,
            description=f"{lesion.label}: {words}" if several else words,
            tracking_uid=derived_uid("habitat", one.tracking_uid, label),
            finding=habitat.finding(by_rule=by_rule),
            category=codes.TISSUE if is_fat else None,
            colour=habitat.colour,
            origin=Origin.AUTOMATIC,
            mask=part.mask,
            measurements=measurements,
            evaluations=(_verdict(change, habitat),) if change else (),
            details=details | (_prior_details(one, change, habitat) if change else {}),
        )

    direct = change if change and change.now is division else None
    own = tuple(region(h, part, "", direct) for h, part in division.habitats.items())
    if direct or not change:
        return own, ()
    compared = (region(h, p, ", as compared", change) for h, p in change.now.habitats.items())
    return own, tuple(
        replace(each, mask=None, description=f"As compared: {each.description}")
        for each in compared
    )


def _verdict(change: Change, habitat: HabitatClass) -> Evaluation:
    way = "larger" if change.ranges[habitat][0] > 0 else "smaller"
    words = way if change.is_beyond_doubt(habitat) else "within doubt"
    value = codes.private_code(words.replace(" ", "-"), words)
    return Evaluation("share_change", _SHARE_VERDICT, value)


def _prior_details(one: Followed, change: Change, habitat: HabitatClass) -> dict[str, Any]:
    assert one.before
    return {
        "prior": _numbers(change.before.habitats[habitat], one.before),
        "share_change_range_points": [round(100 * end, 1) for end in change.ranges[habitat]],
    }


def _measurements(part: Part, tumour: Tumour) -> tuple[Measurement, ...]:
    volume, margins = codes.volume(part.mask), tumour.lesion.margins
    if margins and volume.value:
        volume = replace(volume, interval=margins.volume.around(volume.value))
    share = Measurement("share_percent", "Share", 100 * part.share, _SHARE, codes.PERCENT)
    return volume, share, *_means(part)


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


def _numbers(part: Part, tumour: Tumour) -> dict[str, float]:
    return {measurement.key: measurement.value for measurement in _measurements(part, tumour)}


def _details(one: Followed, sized: SizedLesion) -> dict[str, Any]:
    now, change, examined = one.now, one.change, one.now.examined
    sizes = {measurement.key: measurement.value for measurement in sized.measurements}
    return {
        "label": now.lesion.label,
        "tracking_uid": one.tracking_uid,
        "outline_uid": now.lesion.tracking_uid,
        "measurements": sizes and sizes | _numbers(now.division.whole, now),
        "prior": _numbers(change.before.whole, one.before) if change and one.before else None,
        "maps": sorted(map(str, examined.maps)),
        "maps_left_out": {str(kind): why for kind, why in examined.left_out.items()},
        "maps_compared": sorted(map(str, change.now.maps)) if change else None,
        "post_contrast_gain": round(examined.gain.factor, 3) if examined.gain else None,
        "habitats_withheld": now.withheld,
        "change_withheld": one.why_no_change,
        "motion": {
            motion.name: {
                "corrected": motion.corrects,
                "shift_mm": round(motion.found.shift_mm, 2),
                "similarity_before": round(motion.found.similarity_before, 3),
                "similarity": round(motion.found.similarity, 3),
            }
            for motion in examined.aligned.motions
        },
    }
