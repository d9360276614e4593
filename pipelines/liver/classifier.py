"""Adds a model's class, probabilities and votes to measured regions."""

import math
from collections.abc import Sequence
from dataclasses import replace

from pipelines import codes
from pipelines.codes import Code, private_code
from pipelines.findings import Evaluation, Findings, Probability, Region
from pipelines.learning import Bundle
from pipelines.liver.analysis import MeasuredCt, MeasuredRegion
from pipelines.liver.classes import CLASSES
from pipelines.liver.method.phase import Phase
from pipelines.liver.model import EnsemblePrediction, LiverModel
from pipelines.liver.report import findings_of
from pipelines.texture import PlanarSettings, planar_features

NO_CLASSIFIER = "No classifier is installed, so these are measurements only."

CONCEPTS = {
    "normal": Code("17621005", "SCT", "Normal"),
    "cyst": Code("367643001", "SCT", "Cyst"),
    "haemangioma": Code("400210000", "SCT", "Haemangioma"),
    "hcc": private_code("hcc", "HCC"),
}
_WORDS = {"normal": "normal liver", "cyst": "cyst", "haemangioma": "haemangioma", "hcc": "HCC"}


def classified_findings(
    measured: MeasuredCt, regions: Sequence[Region], bundle: Bundle | None, texture: PlanarSettings
) -> Findings:
    """The findings with each region's texture features and class.

    With no bundle the features are taken by `texture`, and kept for later training.
    """
    model = LiverModel.of(bundle) if bundle else None
    judged = [
        _judged(item, region, model, model.texture if model else texture)
        for item, region in zip(measured.regions, regions, strict=True)
    ]
    findings = findings_of(measured, [region for region, _ in judged], asked=True)
    judged = [
        one for one, item in zip(judged, measured.regions, strict=True) if not item.is_candidate
    ]
    if not judged:
        return findings
    if not bundle or not model:
        return replace(findings, notes=(*findings.notes, NO_CLASSIFIER))
    called = [(region, verdict) for region, verdict in judged if verdict]
    if not called:
        return replace(findings, summary=f"{findings.summary} The class is withheld.")
    region, gravest = max(
        called, key=lambda pair: (CLASSES.index(pair[1].name), max(pair[1].probabilities.values()))
    )
    summary = (
        f"{findings.summary} The texture of {region.label} is most like {_WORDS[gravest.name]}. "
        "Metastasis is not among the classes."
    )
    choices = ", ".join(_WORDS[name] for name in model.classes)
    note = (
        f"The model must choose one of: {choices}. Metastasis is not among the classes, nor is any "
        "other lesion, so no class here rules one out."
    )
    # A benign conclusion must not speak for a region that was not classified.
    is_whole = len(called) == len(judged) or gravest.name == "hcc"
    return replace(
        findings,
        summary=summary,
        conclusion=gravest.name if is_whole else None,
        model=bundle.evidence(),
        notes=(note, *findings.notes),
    )


def _judged(
    item: MeasuredRegion,
    region: Region,
    model: LiverModel | None,
    texture: PlanarSettings,
) -> tuple[Region, EnsemblePrediction | None]:
    plain = item.sample_in(Phase.PLAIN)
    if not plain or item.is_candidate:
        return region.withheld(item.why_no_class) if model and item.why_no_class else region, None
    values = planar_features(plain.volume, plain.core, texture)
    named = zip(texture.names, values.tolist(), strict=True)
    features = {name: value for name, value in named if not math.isnan(value)}
    region = replace(region, details={**region.details, "features": features})
    if not model:
        return region, None
    if reason := item.why_no_class or model.why_no_class(values):
        return region.withheld(reason), None
    verdict = model.verdict(values)
    notes = [_votes(verdict)]
    if missing := len(values) - len(features):
        notes.append(
            f"The region is too small for {missing} of the {len(values)} texture features; the "
            "training means stand in for them."
        )
    return replace(
        region,
        probabilities=tuple(
            Probability(k, CONCEPTS[k], p) for k, p in verdict.probabilities.items()
        ),
        evaluations=(Evaluation("class", codes.CLASSIFICATION, CONCEPTS[verdict.name]),),
        notes=(*notes, *region.notes),
        details={**region.details, "votes": verdict.votes},
    ), verdict


def _votes(verdict: EnsemblePrediction) -> str:
    voters: dict[str, list[str]] = {}
    for member, name in verdict.votes.items():
        voters.setdefault(_WORDS[name], []).append(member)
    if len(voters) == 1:
        return f"All {len(verdict.votes)} members vote for {_WORDS[verdict.name]}."
    parts = (f"{len(who)} for {word} ({', '.join(who)})" for word, who in voters.items())
    return f"The members vote {' and '.join(parts)}."
