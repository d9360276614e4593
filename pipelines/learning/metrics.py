"""Diagnostic statistics with their 95% intervals."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import optimize, special

from pipelines.arrays import Floats, Indices
from pipelines.learning.splits import resample_patients

Z_95 = 1.959963984540054


@dataclass(frozen=True)
class Estimate:
    """A figure with its 95% interval; NaN where the cases cannot say."""

    value: float
    low: float
    high: float

    @property
    def interval(self) -> tuple[float, float]:
        return self.low, self.high

    def __format__(self, spec: str) -> str:
        """`f"{estimate:.1%}"` gives `77.7% (71.4% to 83.2%)`."""
        if np.isnan(self.value):
            return "–"
        spec = spec or ".2f"
        ends = "" if np.isnan(self.low) else f" ({self.low:{spec}} to {self.high:{spec}})"
        return f"{self.value:{spec}}{ends}"


@dataclass(frozen=True)
class AucComparison:
    """A paired test of the difference between two models."""

    difference: Estimate
    z: float
    p: float


UNKNOWN = Estimate(np.nan, np.nan, np.nan)


def proportion(count: float, total: float) -> Estimate:
    """A share with its exact Clopper-Pearson interval."""
    if not total:
        return UNKNOWN
    low = special.betaincinv(count, total - count + 1, 0.025) if count else 0.0
    high = special.betaincinv(count + 1, total - count, 0.975) if count < total else 1.0
    return Estimate(float(count / total), float(low), float(high))


def diagnostic_table(
    truth: ArrayLike, called: ArrayLike, patients: ArrayLike | None = None
) -> dict[str, Estimate]:
    """Sensitivity, specificity, accuracy, their complements, PPV and NPV.

    `called` may be (repeats, cases), which averages the counts over the repeats. With `patients`,
    the intervals allow for those who have several cases.
    """
    sick, positive = np.asarray(truth, dtype=bool), np.atleast_2d(called).mean(axis=0)
    who = np.arange(len(sick)) if patients is None else np.asarray(patients)
    tp, fp = positive[sick].sum(), positive[~sick].sum()
    fn, tn = sick.sum() - tp, (~sick).sum() - fp
    effects = [_design_effect(positive[part], who[part]) for part in (sick, ~sick)]
    right = np.where(sick, positive, 1 - positive)
    return {
        "sensitivity": share_of(positive[sick], who[sick]),
        "specificity": share_of(1 - positive[~sick], who[~sick]),
        "accuracy": share_of(right, who),
        "false_positive_rate": share_of(positive[~sick], who[~sick]),
        "misclassification_rate": share_of(1 - right, who),
        "ppv": _predictive_value(*np.divide([tp, fp, tp + fn, tn + fp], max(effects))),
        "npv": _predictive_value(*np.divide([tn, fn, tn + fp, tp + fn], max(effects))),
    }


def share_of(hits: ArrayLike, patients: ArrayLike) -> Estimate:
    """The mean of `hits`, with the exact interval at the effective sample size."""
    values = np.asarray(hits, dtype=float)
    effect = _design_effect(values, np.asarray(patients))
    return proportion(values.sum() / effect, len(values) / effect)


def _design_effect(values: Floats, patients: NDArray[Any]) -> float:
    """How many of these cases are worth one independent case; at least one."""
    people, codes = np.unique(patients, return_inverse=True)
    if len(people) == len(values):
        return 1.0
    if len(people) == 1 or not (spread := values.var() * len(values)):
        return len(values) / len(people)
    return max(1.0, float((np.bincount(codes, values - values.mean()) ** 2).sum() / spread))


def _predictive_value(right: float, wrong: float, in_class: float, others: float) -> Estimate:
    """Mercaldo's standard logit interval; Clopper-Pearson at 0% and 100%."""
    if not right or not wrong:
        return proportion(right, right + wrong)
    error = np.sqrt(max(1 / right - 1 / in_class + 1 / wrong - 1 / others, 0))
    low, high = special.expit(np.log(right / wrong) + Z_95 * error * np.array([-1, 1]))
    return Estimate(float(right / (right + wrong)), float(low), float(high))


def _placements(truth: ArrayLike, scores: ArrayLike) -> tuple[Floats, Floats]:
    """DeLong's components: the share of the other class that each case is rightly ranked against.

    `scores` may be (repeats, cases), which averages them over the repeats.
    """
    sick = np.asarray(truth, dtype=bool)

    def share_below(values: Floats, others: Floats) -> Floats:
        ordered = np.sort(others)
        ranks = ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")
        return np.asarray(ranks / (2 * len(others)))

    repeats = np.atleast_2d(np.asarray(scores, dtype=float))
    return (
        np.mean([share_below(row[sick], row[~sick]) for row in repeats], axis=0),
        1 - np.mean([share_below(row[~sick], row[sick]) for row in repeats], axis=0),
    )


def _delong_error(
    truth: ArrayLike, sick: Floats, well: Floats, patients: ArrayLike | None
) -> float:
    """Where a patient has several cases, it is widened by their influence's design effect."""
    if min(len(sick), len(well)) < 2:
        return np.nan
    variance = sum(part.var(ddof=1) / len(part) for part in (sick, well))
    if patients is not None:
        who, is_sick = np.asarray(patients), np.asarray(truth, dtype=bool)
        influence = np.concatenate([(part - part.mean()) / len(part) for part in (sick, well)])
        variance *= _design_effect(influence, np.concatenate([who[is_sick], who[~is_sick]]))
    return float(np.sqrt(variance))


def auc(truth: ArrayLike, scores: ArrayLike, patients: ArrayLike | None = None) -> Estimate:
    """The area under the ROC curve with DeLong's interval; the mean area if (repeats, cases)."""
    if len(np.unique(np.asarray(truth))) < 2:
        return UNKNOWN
    sick, well = _placements(truth, scores)
    area, margin = float(sick.mean()), Z_95 * _delong_error(truth, sick, well, patients)
    return Estimate(area, *np.clip([area - margin, area + margin], 0, 1).tolist())


def compare_aucs(
    truth: ArrayLike, first: ArrayLike, second: ArrayLike, patients: ArrayLike | None = None
) -> AucComparison:
    """DeLong's paired test of first minus second."""
    if len(np.unique(np.asarray(truth))) < 2:
        return AucComparison(UNKNOWN, np.nan, np.nan)
    ours, theirs = _placements(truth, first), _placements(truth, second)
    sick, well = ours[0] - theirs[0], ours[1] - theirs[1]
    difference, error = float(sick.mean()), _delong_error(truth, sick, well, patients)
    z = difference / max(error, 1e-12)
    return AucComparison(_normal(difference, error), z, float(2 * special.ndtr(-abs(z))))


def mcnemar(first_right: ArrayLike, second_right: ArrayLike, patients: ArrayLike) -> AucComparison:
    """The difference in accuracy, first minus second, with the exact p at the effective size."""
    lead = np.asarray(first_right, dtype=float) - np.asarray(second_right, dtype=float)
    effect = _design_effect(lead, np.asarray(patients))
    won, lost = (lead > 0).sum() / effect, (lead < 0).sum() / effect
    fewer, more = sorted((won, lost))
    p = min(1.0, 2 * float(special.betainc(more, fewer + 1, 0.5))) if more else 1.0
    z = float((won - lost) / max(won + lost, 1) ** 0.5)
    return AucComparison(_normal(lead.mean(), np.sqrt(lead.var() * effect / len(lead))), z, p)


def cohen_kappa(first: ArrayLike, second: ArrayLike, patients: ArrayLike) -> Estimate:
    """Cohen's kappa, with the large-sample interval of Fleiss, Cohen and Everitt, by patient."""
    from sklearn.metrics import confusion_matrix  # workers import this module, and it costs 50 MB

    if len(classes := np.union1d(np.asarray(first), np.asarray(second))) < 2:
        return UNKNOWN
    counts = confusion_matrix(first, second)
    shares = counts / counts.sum()
    rows, columns = shares.sum(axis=1), shares.sum(axis=0)
    expected = rows @ columns
    kappa = (shares.trace() - expected) / (1 - expected)
    terms = np.eye(len(classes)) - (columns[:, None] + rows) * (1 - kappa)
    variance = (shares * terms**2).sum() - (kappa - expected * (1 - kappa)) ** 2
    influence = terms[classes.searchsorted(first), classes.searchsorted(second)]
    variance *= _design_effect(influence, np.asarray(patients))
    estimate = _normal(kappa, np.sqrt(max(variance, 0) / counts.sum()) / (1 - expected))
    return Estimate(estimate.value, max(estimate.low, -1.0), min(estimate.high, 1.0))


def _normal(value: float, error: float) -> Estimate:
    return Estimate(float(value), float(value - Z_95 * error), float(value + Z_95 * error))


def balanced_accuracy(truth: ArrayLike, called: ArrayLike) -> float:
    """The mean of the classes' sensitivities. Guessing scores 1 / classes at any prevalence."""
    actual, calls = np.asarray(truth), np.asarray(called)
    return float(np.mean([(calls[actual == c] == c).mean() for c in np.unique(actual)]))


def bootstrap(
    statistic: Callable[[Indices], float], groups: ArrayLike, *, seed: int, rounds: int = 1000
) -> Estimate:
    """A statistic of rows, with its percentile interval over resampled patients."""
    random, patients = np.random.default_rng(seed), np.asarray(groups)
    values = [statistic(resample_patients(patients, random)[0]) for _ in range(rounds)]
    low, high = np.nanquantile(values, [0.025, 0.975]).tolist()
    return Estimate(float(statistic(np.arange(len(patients)))), low, high)


@dataclass(frozen=True)
class Calibration:
    """How well probabilities match the observed shares."""

    brier: float
    predicted: tuple[float, ...]
    """The mean probability in each of up to ten equally filled bins."""
    observed: tuple[Estimate, ...]


def calibration(truth: ArrayLike, probabilities: ArrayLike, patients: ArrayLike) -> Calibration:
    """Compute the Brier score and the calibration curve."""
    sick, values = np.asarray(truth, dtype=bool), np.asarray(probabilities, dtype=float)
    bins = np.array_split(np.argsort(values), int(np.clip(len(values) // 20, 2, 10)))
    return Calibration(
        float(np.mean((values - sick) ** 2)),
        tuple(float(values[rows].mean()) for rows in bins),
        tuple(share_of(sick[rows], np.asarray(patients)[rows]) for rows in bins),
    )


def calibration_line(
    truth: ArrayLike, probabilities: ArrayLike, patients: ArrayLike
) -> tuple[Estimate, Estimate]:
    """The calibration intercept (with the slope held at 1) and the slope, with Wald intervals.

    Either is unknown where the likelihood has no maximum, as when the classes separate.
    """
    sick = np.asarray(truth, dtype=bool)
    logits = special.logit(np.clip(probabilities, 1e-6, 1 - 1e-6))
    if sick.all() or not sick.any():
        return UNKNOWN, UNKNOWN

    def last_coefficient(design: Floats, offset: Floats | float) -> Estimate:
        def loss(weights: Floats) -> tuple[float, Floats]:
            fit = design @ weights + offset
            return np.sum(np.logaddexp(0, fit) - sick * fit), design.T @ (special.expit(fit) - sick)

        weights = optimize.minimize(loss, np.zeros(design.shape[1]), jac=True).x
        shares = special.expit(design @ weights + offset)
        covariance = np.linalg.pinv(design.T * (shares * (1 - shares)) @ design)
        effect = _design_effect(design @ covariance[-1] * (sick - shares), np.asarray(patients))
        return _normal(weights[-1], np.sqrt(covariance[-1, -1] * effect))

    ones = np.ones((len(sick), 1))
    lowest, highest = ([end(logits[part]) for part in (sick, ~sick)] for end in (np.min, np.max))
    overlap = max(lowest) < min(highest)
    slope = last_coefficient(np.column_stack([ones, logits]), 0.0) if overlap else UNKNOWN
    return last_coefficient(ones, logits), slope
