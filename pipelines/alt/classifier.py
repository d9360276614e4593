"""What a model may say of each measured lesion, and why not where it may not."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pipelines import codes
from pipelines.alt.analysis import MeasuredLesion, MeasuredT1
from pipelines.alt.method import drivers
from pipelines.alt.method.scope import Doubt, Scope, scope_of
from pipelines.alt.model import FAR, PREPROCESSING, RadiomicModel
from pipelines.alt.place import place_of
from pipelines.alt.report import Gravity, Reading, findings_of
from pipelines.alt.size_model import counted_near, is_size_model, shipped_model, why_no_share
from pipelines.contract import Request
from pipelines.errors import InputError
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
from pipelines.imaging import Mask, Stack, Volume
from pipelines.learning import Bundle
from pipelines.learning.metrics import proportion
from pipelines.measuring import diameters_of
from pipelines.wording import percent, sentence

ALT = codes.Code("C6505", "NCIt", "Atypical lipomatous tumour")
LIPOMA = codes.Code("134328007", "SCT", "Lipoma")
INDETERMINATE = codes.Code("82334004", "SCT", "Indeterminate")
ALT_IN_COHORT = codes.private_code("alt-in-cohort", "ALT in a surgical cohort, at this size")
FAT_SIGNAL = codes.private_code("fat-signal", "Share of the lesion with fat signal")
NODULE = codes.private_code("non-fatty-nodule", "Non-fatty nodule")

_NODULE_COLOUR = (255, 64, 64)
_NO_CLASSIFIER = "No classifier is installed, so no class is given."
_T1_ALONE = "Fat was judged on T1 alone, where blood can pass for it."
_FEWEST_FOR_A_SHARE = 10
_CLASSES = {Gravity.ALT: ALT, Gravity.INDETERMINATE: INDETERMINATE, Gravity.LIPOMA: LIPOMA}


def classified_findings(
    measured: MeasuredT1,
    readings: Sequence[Reading],
    request: Request[Any],
    *,
    suppressed: Stack | None,
    site: str | None,
) -> Findings:
    """The findings with each lesion's place, and its class or its context by size.

    `readings` has one for each of `measured.lesions`. `site` overrides the headers' site.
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

    try:
        second = suppressed.load() if suppressed else None
    except InputError as error:
        second = None
        notes.append(f"The fat-suppressed series could not be read. {sentence(str(error))}")
    judged = []
    for item, sized in zip(measured.lesions, readings, strict=True):
        reading, doubt = _examined(measured, item, sized, second)
        if doubt:
            judged.append(_withheld(reading, doubt))
        elif model:
            judged.append(_classified(model, item, reading, site))
        else:
            judged.append(_in_context(bundle, reading))

    findings = findings_of(measured, judged)
    on_phantoms = " (Phantom model.)" * (bundle.card.provenance is Provenance.PHANTOM)
    return replace(
        findings,
        summary=findings.summary + on_phantoms,
        report_text=findings.report_text + on_phantoms,
        conclusion=_conclusion({reading.gravity for reading in judged}),
        model=bundle.evidence(),
        notes=(*findings.notes, *notes),
    )


def _usable_model(request: Request[Any]) -> tuple[Bundle, list[str]]:
    bundle = request.model or shipped_model()
    if barred := request.barred_model:
        unused = f"{barred.card.name} is a phantom model, which never scores a patient"
    elif is_size_model(bundle):
        # A site may have installed a copy of the first version, which has no counts.
        return (bundle if "tumours" in bundle.arrays else shipped_model()), [_NO_CLASSIFIER]
    elif bundle.card.preprocessing != PREPROCESSING:
        unused = f"{bundle.card.name} was trained on features that were made another way"
    else:
        return bundle, []
    return shipped_model(), [f"{_NO_CLASSIFIER} The model {unused}."]


def _conclusion(found: set[Gravity]) -> str | None:
    """A study is ALT if any lesion is, and lipoma only if every lesion is."""
    if Gravity.ALT in found:
        return "alt"
    return max(found).name.lower() if found <= _CLASSES.keys() else None


def _examined(
    measured: MeasuredT1, item: MeasuredLesion, reading: Reading, suppressed: Volume | None
) -> tuple[Reading, Doubt | None]:
    """The reading with the lesion's place and make-up, and why it gets no class, if so."""
    lesion = item.lesion
    if lesion.growth_problem:
        return reading, Doubt(lesion.growth_problem)
    scope = scope_of(measured.corrected, lesion.mask, suppressed)
    place = place_of(reading.item, measured.corrected, scope, reading.place.side)
    doubt = scope.doubt or (Doubt(item.why_no_class) if item.why_no_class else None)
    region = _with_fat(place.added_to(reading.region), scope, is_fatty=doubt is None)
    nodule = None
    if nodules := scope.composition.nodules:
        nodule = _nodule_region(region, nodules)
        if lesion.mark:
            nodule = replace(nodule, notes=("It may be muscle that the grown outline took in.",))
    return replace(reading, region=region, place=place, nodule=nodule), doubt


def _with_fat(region: Region, scope: Scope, *, is_fatty: bool) -> Region:
    if (share := scope.composition.fat_share) is None:
        return region
    fat = Measurement("fat_signal_percent", "Fat signal", 100 * share, FAT_SIGNAL, codes.PERCENT)
    confirmed = (
        "Its fat is confirmed on a fat-suppressed series." if scope.suppression else _T1_ALONE
    )
    return replace(
        region,
        measurements=(*region.measurements, fat),
        notes=(*region.notes, *[confirmed] * is_fatty),
    )


def _nodule_region(lesion: Region, mask: Mask) -> Region:
    length_mm = diameters_of(mask).lengths_mm[0]
    return replace(
        lesion,
        label=f"Non-fatty nodule in {lesion.label}",
        tracking_uid=derived_uid("nodule", lesion.tracking_uid),
        finding=NODULE,
        colour=_NODULE_COLOUR,
        origin=Origin.AUTOMATIC,
        mask=mask,
        measurements=(codes.long_axis(length_mm), codes.volume(mask)),
        evaluations=(),
        notes=(),
        details={},
    )


def _withheld(reading: Reading, doubt: Doubt) -> Reading:
    gravity = Gravity.SARCOMA_NOT_EXCLUDED if doubt.is_grave else Gravity.WITHHELD
    return replace(reading, opinion=doubt.reason, gravity=gravity, is_withheld=True)


def _in_context(bundle: Bundle, reading: Reading) -> Reading:
    lesion = reading.item.lesion
    volume_ml = lesion.mask.volume_ml
    if reason := why_no_share(bundle, volume_ml):
        return replace(reading, opinion=reason)
    band = counted_near(bundle, lesion.volume_interval_ml or (volume_ml, volume_ml))
    counted = (
        f"In a published surgical cohort, {band.alts or 'none'} of the {band.tumours} fatty "
        f"tumours {band.sizes} {'were' if band.alts > 1 else 'was'} ALT"
    )
    if band.tumours < _FEWEST_FOR_A_SHARE:
        return replace(reading, opinion=f"{counted}, which is too few to judge by.")
    share = proportion(band.alts, band.tumours)
    context = Probability(
        "alt_share_in_cohort", ALT_IN_COHORT, share.value, (share.low, share.high)
    )
    return replace(
        reading,
        region=replace(reading.region, probabilities=(context,)),
        opinion=f"{counted}; this is context, not a diagnosis.",
    )


def _classified(
    model: RadiomicModel, item: MeasuredLesion, reading: Reading, site: str | None
) -> Reading:
    if item.lesion.mark and not model.parameters.classifies_grown_outlines:
        reason = "The model is not proven on outlines grown from a mark; please draw the outline."
        return _withheld(reading, Doubt(reason))
    values = model.harmonised(np.array([(item.features or {})[n] for n in model.names]), site)
    prediction = model.predict(values)
    if prediction.is_far:
        return _withheld(reading, Doubt(FAR))
    threshold, (low, high) = model.parameters.threshold, prediction.interval
    if low < threshold <= high:
        gravity, verdict = Gravity.INDETERMINATE, "The class is indeterminate"
    elif prediction.is_alt:
        gravity, verdict = Gravity.ALT, "The model favours ALT"
    else:
        gravity, verdict = Gravity.LIPOMA, "The model favours lipoma"
    value, least, most = map(percent, (prediction.probability, low, high))
    effects, region = drivers.effects(model, values), reading.region
    region = replace(
        region,
        probabilities=(Probability("alt", ALT, prediction.probability, prediction.interval),),
        evaluations=(
            Evaluation("class", codes.CLASSIFICATION, _CLASSES[gravity]),
            *region.evaluations,
        ),
        notes=(
            *region.notes,
            drivers.explain(model, values, effects),
            f"A class is given only if the whole interval lies on one side of {threshold:.0%}.",
        ),
        details={**region.details, "site": site, "effects": effects},
    )
    figure = f"the probability of ALT is {value} (95% credible interval {least} to {most})"
    return replace(reading, region=region, opinion=f"{verdict}: {figure}.", gravity=gravity)
