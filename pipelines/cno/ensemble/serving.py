"""Applies a site's trained ensemble to one study. It needs ONNX Runtime, and no PyTorch."""

from __future__ import annotations

from dataclasses import replace

from pipelines.cno.analysis import analyse
from pipelines.cno.ensemble.features import NETWORK_FILE, describe
from pipelines.cno.ensemble.model import CLASSES, predict
from pipelines.cno.ensemble.slices import SlicePicker
from pipelines.cno.method import rule
from pipelines.cno.report import report
from pipelines.cno.selection import CnoInputs
from pipelines.contract import Prior
from pipelines.errors import InputError
from pipelines.findings import Findings
from pipelines.imaging.study import Study
from pipelines.learning.bundle import Bundle


def report_with(bundle: Bundle, inputs: CnoInputs, study: Study, prior: Prior) -> Findings:
    """The ensemble gives the conclusion, and the default method still gives the lesions."""
    picker = SlicePicker()
    findings = report(analyse(inputs, prior.findings, watch=picker), study, prior)
    if picker.pictures is None:
        return findings
    try:
        earlier, later = (describe(one, bundle.files[NETWORK_FILE]) for one in picker.pictures)
        votes = predict(bundle.arrays, [(earlier, later)])
    except KeyError as error:
        raise InputError(f"The model {bundle.card.name} lacks its part {error}") from None
    probabilities = dict(zip(CLASSES, votes.classes[0].tolist(), strict=True))
    conclusion = CLASSES[int(votes.classes[0].argmax())]
    agreement = "agrees" if conclusion == findings.conclusion else "disagrees"
    shares = ", ".join(f"{name} {share:.0%}" for name, share in probabilities.items())
    return replace(
        findings,
        conclusion=conclusion,
        model=bundle.evidence(),
        summary=(
            f"{conclusion.capitalize()} by the site's model, from one slice. "
            f"The lesion comparison {agreement}. {findings.summary}"
        ),
        notes=(
            f"The site's model gives {shares}.",
            f"Lesions and stations are not the model's. {rule.EVIDENCE.sentence}",
            *findings.notes,
        ),
        details={
            **findings.details,
            "probabilities": probabilities,
            "probability_improved_binary": float(votes.improved[0]),
            "rule_conclusion": findings.conclusion,
        },
    )
