"""The ISIC 2024 challenge's measures of triage."""

from __future__ import annotations

import numpy as np
from scipy.special import bdtr
from sklearn.metrics import roc_curve

from pipelines.arrays import Flags, Floats
from pipelines.skin.lesions import Lesions
from pipelines.skin.vocabulary import TOP

LEAST_SENSITIVITY = 0.8
CHANCE_PAUC = 0.02


def partial_auc(truth: Flags, scores: Floats) -> float:
    """Specificity integrated over sensitivities of 0.8 to 1: 0.02 by chance and 0.2 at best."""
    if truth.all() or not truth.any():
        return np.nan
    false, true, _ = roc_curve(truth, scores)
    first = int(true.searchsorted(LEAST_SENSITIVITY, "right"))
    crossing = slice(first - 1, first + 1)
    start = np.interp(LEAST_SENSITIVITY, true[crossing], false[crossing])
    specificity = 1 - np.append(start, false[first:])
    return float(np.trapezoid(specificity, np.append(LEAST_SENSITIVITY, true[first:])))


def threshold_for(sensitivity: float, truth: Flags, scores: Floats) -> float:
    """The highest score that at least that share of the cancers reach."""
    cancers = np.sort(scores[truth])
    return float(cancers[-int(np.ceil(round(sensitivity * len(cancers), 9)))])


def number_needed_to_triage(
    sensitivity: float, truth: Flags, scores: Floats, *, prevalence: float
) -> float:
    """Lesions flagged for each cancer found, were cancers `prevalence` of all lesions."""
    if truth.all() or not truth.any():
        return np.nan
    flagged = scores >= threshold_for(sensitivity, truth, scores)
    odds = (1 - prevalence) / prevalence
    return float(1 + odds * flagged[~truth].mean() / flagged[truth].mean())


def top_sensitivity(lesions: Lesions, truth: Flags, scores: Floats) -> float:
    """The share of a capture's cancers among its first 15, averaged over captures with any."""
    shares = []
    for rows in lesions.rows_by_capture(np.ones(len(lesions), dtype=bool)):
        if truth[rows].any():
            # A tie goes against the cancer.
            first = np.lexsort((truth[rows], -scores[rows]))[:TOP]
            shares.append(truth[rows][first].sum() / truth[rows].sum())
    return float(np.mean(shares)) if shares else np.nan


def expected_top_sensitivity(
    lesions: Lesions, truth: Flags, scores: Floats, *, capture_size: int
) -> float:
    """Estimate top-15 sensitivity for a sample that lacks most of each patient's lesions.

    Each cancer competes with benign lesions drawn from all patients to fill a capture.
    """
    if truth.all() or not truth.any():
        return np.nan
    benign = np.sort(scores[~truth])
    above = 1 - benign.searchsorted(scores) / len(benign)
    chances = bdtr(TOP - 1, max(capture_size, TOP) - 1, above)
    means = [chances[rows].mean() for rows in lesions.rows_by_capture(truth)]
    return float(np.mean(means or chances[truth]))
