"""Puts the conclusion of a site's ensemble before that of the lesion comparison."""

from dataclasses import replace

from pipelines.cno.analysis import analyse
from pipelines.cno.ensemble.slices import SlicePicker
from pipelines.cno.method import rule
from pipelines.cno.model import predict_response
from pipelines.cno.report import findings_of
from pipelines.cno.selection import CnoInputs
from pipelines.contract import Prior
from pipelines.findings import Findings
from pipelines.imaging import Study
from pipelines.learning import Bundle


def classified_findings(bundle: Bundle, inputs: CnoInputs, study: Study, prior: Prior) -> Findings:
    """Findings whose conclusion is the ensemble's, and whose lesions are the default method's."""
    picker = SlicePicker()
    findings = findings_of(analyse(inputs, prior.findings, watch=picker), study, prior)
    if picker.pictures is None:
        return findings
    prediction = predict_response(bundle, picker.pictures)
    conclusion, probabilities = prediction.conclusion, prediction.probabilities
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
        report_text=(
            f"{conclusion.capitalize()} by the site's model, from one slice; the lesion comparison "
            f"{agreement}. {findings.report_text}"
        ),
        notes=(
            f"The site's model gives {shares}.",
            f"Lesions and stations are not the model's. {rule.EVIDENCE.sentence}",
            *findings.notes,
        ),
        details={
            **findings.details,
            "probabilities": probabilities,
            "probability_improved_binary": prediction.improved,
            "rule_conclusion": findings.conclusion,
        },
    )
