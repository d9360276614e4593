"""Each lesion's answer, held out or from a frozen model, and how well that model triages."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np

from pipelines.arrays import Flags
from pipelines.learning import Predictions, Report
from pipelines.learning.metrics import Estimate, share_of
from pipelines.skin.analysis import score_lesions
from pipelines.skin.method.ranker import SENSITIVITIES
from pipelines.skin.model import Model
from pipelines.skin.training import metrics
from pipelines.skin.training.cohort import CLASSES, SkinCohort, read_source
from pipelines.skin.training.evaluation import Evaluator
from pipelines.skin.vocabulary import SMALLEST_MM

_SMALL = f"It is under {SMALLEST_MM} mm, which the figures leave out."
_FLAGGED_AT = "flagged_at_sensitivity"
_SCORE_EDGES = (0.0, 0.5, 0.8, 0.9, 0.95, 0.99, 1.0)


def held_out_answers(evaluator: Evaluator) -> Predictions:
    """The headline variant's logit as the score, and every variant's beside it."""
    stacker, headline = evaluator.stacker, evaluator.headline
    logits = evaluator.by_patient[headline]
    lacking = np.where(np.isnan(logits), f"It was not scored from {headline.words}.", "")
    withheld = np.where(stacker.cohort.large_enough, lacking, _SMALL)
    return Predictions(
        scores=np.where(withheld == "", logits, np.nan),
        withheld=withheld,
        columns={f"logit from {one.words}": evaluator.by_patient[one] for one in stacker.variants},
    )


def model_answers(model: Model, cohort: SkinCohort) -> Predictions:
    """The service's scores. A lesion is called malignant if it passes the first threshold."""
    tiled = np.flatnonzero(cohort.tiled).tolist()
    scored = score_lesions(model, cohort.lesions, tiled, lambda row: read_source(cohort.tiles[row]))
    triage = scored.triage
    reasons = {
        _SMALL: ~cohort.large_enough,
        "It is a child's, and the model knows only adults.": triage.is_too_young,
        "Its measurements are unlike any in training.": triage.is_far & np.isnan(triage.scores),
        "It has nothing that the model can score.": np.isnan(triage.scores),
    }
    withheld = np.select(list(reasons.values()), list(reasons), "")
    answered = withheld == ""
    probabilities = np.where(answered, triage.probabilities, np.nan)
    return Predictions(
        probabilities={} if np.isnan(probabilities).all() else {CLASSES[0]: probabilities},
        scores=np.where(answered, triage.scores, np.nan),
        called=np.where(answered, np.where(triage.flagged_at == SENSITIVITIES[0], *CLASSES), ""),
        withheld=withheld,
        columns={
            _FLAGGED_AT: triage.flagged_at,
            "scored_from": np.array([inputs.words for inputs in triage.inputs]),
        },
    )


def triage_figures(cohort: SkinCohort, predictions: Predictions, report: Report) -> dict[str, Any]:
    """The pAUC, and whether the thresholds and scores mean here what they did in training."""
    truth, scores = cohort.truth, predictions.scores
    assert scores is not None

    def share(flags: Flags, among: Flags) -> Estimate:
        return share_of(flags[among], cohort.patients[among])

    thresholds = {
        f"{promised:.0%}": {
            "cancers_flagged": share(at, truth),
            "benign_flagged": share(at, ~truth),
        }
        for promised in SENSITIVITIES
        for at in [predictions.columns[_FLAGGED_AT] <= promised]
    }
    bins = np.digitize(scores, _SCORE_EDGES[1:-1])
    bands = {
        f"{low:g} to {high:g}": {
            "benign_expected": high - low,
            "benign_observed": share(bins == at, ~truth),
            "malignant": share(truth, bins == at),
        }
        for at, (low, high) in enumerate(pairwise(_SCORE_EDGES))
    }
    pauc = metrics.partial_auc(truth, scores)
    report.heading("Calibration of the thresholds and scores")
    report.paragraph(
        f"The pAUC above 80% sensitivity is {pauc:.3f}: 0.02 by chance and 0.2 at best. Above, a "
        "lesion is called malignant if it passes the first threshold. A score is the share of "
        "benign training lesions that rank below a lesion, and no probability."
    )
    report.table(
        ("Sensitivity in training", "Cancers flagged here", "Benign lesions flagged here"),
        ((name, *row.values()) for name, row in thresholds.items()),
    )
    report.table(
        ("Score", "Share of benign lesions expected", "Observed", "Share that is malignant"),
        ((name, *row.values()) for name, row in bands.items()),
    )
    return {"pauc": pauc, "thresholds": thresholds, "score_bands": bands}
