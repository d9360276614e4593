"""What a model may say of each measured lesion, and why not where it may not."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pipelines import codes
from pipelines.alt.analysis import MeasuredLesion, MeasuredT1
from pipelines.alt.method import drivers
from pipelines.alt.method.fat import Composition, composition_of
from pipelines.alt.model import FAR, PREPROCESSING, RadiomicModel
from pipelines.alt.report import findings_of
from pipelines.alt.size_model import cohort_shares, is_size_model, shipped_model, why_no_share
from pipelines.contract import Request
from pipelines.findings import (
    Evaluation,
    Findings,
    Measurement,
    Origin,
    Probability,
    Provenance,
    Region,
)
from pipelines.identity import derived_uid
from pipelines.imaging import Mask
from pipelines.learning import Bundle

ALT = codes.Code("C6505", "NCIt", "Atypical lipomatous tumour")
LIPOMA = codes.Code("134328007", "SCT", "Lipoma")
ALT_IN_COHORT = codes.private_code("alt-in-cohort", "ALT in a surgical cohort, at this size")
FAT_SIGNAL = codes.private_code("fat-signal", "Share of the lesion with fat signal")
NODULE = codes.private_code("non-fatty-nodule", "Non-fatty nodule")

_NODULE_COLOUR = (255, 64, 64)
_NO_CLASSIFIER = "No classifier is installed, so no class is given."


@dataclass(frozen=True)
class _Opinion:
    region: Region
    sentence: str
    """For the summary."""
    conclusion: str | None = None


def classified_findings(
    measured: MeasuredT1, regions: tuple[Region, ...], request: Request[Any], *, site: str | None
) -> Findings:
    """The findings with each lesion's class, or its context by size.

    `regions` has one for each of `measured.lesions`. `site` overrides the headers' site.
    """
    bundle, notes = _usable_model(request)
    model = None if is_size_model(bundle) else RadiomicModel.of(bundle)
    if model:
        site = model.site_named(site) if site else model.site_of(measured.stack.acquisition)
        if site is None:
            notes.append(
                "The model has not seen this site or scanner, so the features were not harmonised "
                "and the probability is less reliable."
            )

    opinions, nodules = [], {}
    for item, region in zip(measured.lesions, regions, strict=True):
        composition = composition_of(measured.corrected, item.lesion.mask)
        # What an outline that leaked holds says nothing of the lesion.
        if item.lesion.growth_problem:
            composition = Composition(None)
        region = _with_fat_share(region, composition)
        if composition.nodules:
            nodules[region.tracking_uid] = _nodule_region(region, composition.nodules)
        reason = item.lesion.growth_problem or composition.why_no_class or item.why_no_class
        if composition.nodules and item.lesion.mark:
            reason = f"{reason} It may instead be muscle that the grown outline took in."
        if reason:
            opinions.append(_withheld(region, reason))
        elif model:
            opinions.append(_classified(model, item, region, site))
        else:
            opinions.append(_in_context(bundle, item, region))

    leading = max(opinions, key=_urgency)
    regions = tuple(_beside_summary(one) if one is leading else one.region for one in opinions)
    findings = findings_of(measured, regions, nodules)
    subject = f"{leading.region.label}: " * (len(opinions) > 1)
    on_phantoms = " (Phantom model.)" * (bundle.card.provenance is Provenance.PHANTOM)
    return replace(
        findings,
        summary=f"{findings.summary} {subject}{leading.sentence}{on_phantoms}",
        conclusion=leading.conclusion,
        model=bundle.evidence(),
        notes=(*findings.notes, *notes),
    )


def _usable_model(request: Request[Any]) -> tuple[Bundle, list[str]]:
    bundle = request.model or shipped_model()
    if barred := request.barred_model:
        unused = f"{barred.card.name} is a phantom model, which never scores a patient"
    elif is_size_model(bundle):
        return bundle, [_NO_CLASSIFIER]
    elif bundle.card.preprocessing != PREPROCESSING:
        unused = f"{bundle.card.name} was trained on features that were made another way"
    else:
        return bundle, []
    return shipped_model(), [f"{_NO_CLASSIFIER} The model {unused}."]


def _urgency(opinion: _Opinion) -> tuple[int, float]:
    """A study is called lipoma only if every lesion is."""
    rank = {"alt": 3, "lipoma": 0}.get(opinion.conclusion or "", 1)
    rank += not opinion.region.probabilities
    return rank, max((item.value for item in opinion.region.probabilities), default=0)


def _beside_summary(leading: _Opinion) -> Region:
    """The summary carries its sentence, so its notes need not."""
    notes = tuple(note for note in leading.region.notes if note != leading.sentence)
    return replace(leading.region, notes=notes)


def _with_fat_share(region: Region, composition: Composition) -> Region:
    if composition.fat_share is None:
        return region
    share = Measurement(
        "fat_signal_percent", "Fat signal", 100 * composition.fat_share, FAT_SIGNAL, codes.PERCENT
    )
    return replace(region, measurements=(*region.measurements, share))


def _nodule_region(lesion: Region, mask: Mask) -> Region:
    return replace(
        lesion,
        label=f"Non-fatty nodule in {lesion.label}",
        tracking_uid=derived_uid("nodule", lesion.tracking_uid),
        finding=NODULE,
        colour=_NODULE_COLOUR,
        origin=Origin.AUTOMATIC,
        mask=mask,
        measurements=(codes.volume(mask), codes.longest_diameter(mask)),
        notes=(),
        details={},
    )


def _withheld(region: Region, reason: str) -> _Opinion:
    region = region.withheld(reason)
    return _Opinion(region, region.notes[0])


def _in_context(bundle: Bundle, item: MeasuredLesion, region: Region) -> _Opinion:
    volume_ml = item.lesion.mask.volume_ml
    if reason := why_no_share(bundle, volume_ml):
        return _Opinion(replace(region, notes=(*region.notes, reason)), reason)
    share, low, high = cohort_shares(bundle, np.array([volume_ml]))[:, 0].tolist()
    sentence = (
        f"In a published surgical cohort, {_percentages(share, low, high, 'CI')} of fatty "
        "tumours of this size were ALT. This is context, not a diagnosis: small ALTs exist."
    )
    context = Probability("alt_share_in_cohort", ALT_IN_COHORT, share, (low, high))
    return _Opinion(
        replace(region, probabilities=(context,), notes=(*region.notes, sentence)), sentence
    )


def _classified(
    model: RadiomicModel, item: MeasuredLesion, region: Region, site: str | None
) -> _Opinion:
    if item.lesion.mark and not model.parameters.classifies_grown_outlines:
        return _withheld(
            region,
            "The model is not proven on outlines grown from a mark; please draw the outline.",
        )
    values = model.harmonised(np.array([(item.features or {})[n] for n in model.names]), site)
    prediction = model.predict(values)
    if prediction.is_far:
        return _withheld(region, FAR)
    threshold, (low, high) = model.parameters.threshold, prediction.interval
    sentence = (
        f"The model favours {'ALT' if prediction.is_alt else 'lipoma'}: the probability of ALT is "
        f"{_percentages(prediction.probability, low, high, 'credible interval')}."
    )
    unsure = ", which lies inside the credible interval" * (low < threshold < high)
    effects = drivers.effects(model, values)
    region = replace(
        region,
        probabilities=(Probability("alt", ALT, prediction.probability, prediction.interval),),
        evaluations=(
            Evaluation("class", codes.CLASSIFICATION, ALT if prediction.is_alt else LIPOMA),
        ),
        notes=(
            *region.notes,
            drivers.explain(model, values, effects),
            f"ALT is called from a probability of {threshold:.0%}{unsure}.",
        ),
        details={**region.details, "site": site, "effects": effects},
    )
    return _Opinion(region, sentence, "alt" if prediction.is_alt else "lipoma")


def _percentages(value: float, low: float, high: float, interval: str) -> str:
    """Rounding never makes a certainty."""
    value_text, low_text, high_text = (
        "under 1%" if share < 0.01 else "over 99%" if share > 0.99 else f"{share:.0%}"
        for share in (value, low, high)
    )
    return f"{value_text} (95% {interval} {low_text} to {high_text})"
