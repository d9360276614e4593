"""Fits the first threshold's allowance for small lesions on held-out logits."""

from collections.abc import Sequence

import numpy as np

from pipelines.arrays import Flags, Floats, Indices
from pipelines.skin.method.ranker import SENSITIVITIES, ScoreScale
from pipelines.skin.method.sizes import SMALL_MM, SizeRule, in_bands, shortfalls, smallness
from pipelines.skin.training.fitting import fit_scale

MOST_BENIGN = 0.115
"""The allowance stops short of flagging more of the benign lesions than this."""

_ALLOWANCES = np.linspace(0, 3, 151)


def fit_allowance(scale: ScoreScale, logits: Floats, truth: Flags, diameter_mm: Floats) -> float:
    """The least that finds 80% of the cancers up to 6 mm, or the most that `MOST_BENIGN` allows."""
    flagged = shortfalls(scale, logits) <= _ALLOWANCES[:, None] * smallness(diameter_mm)
    small = truth & (diameter_mm <= SMALL_MM)
    too_low = flagged[:, small].sum(axis=1) < SENSITIVITIES[0] * small.sum()
    affordable = flagged[:, ~truth].mean(axis=1) <= MOST_BENIGN
    return float(_ALLOWANCES[max(0, min(too_low.sum(), affordable.sum() - 1))])


def fit_size_rule(
    scale: ScoreScale,
    logits: Floats,
    truth: Flags,
    diameter_mm: Floats,
    patients: Indices,
    folds: Sequence[Flags],
) -> SizeRule:
    """Each fold's cancers are counted at thresholds that were fitted on the other folds."""

    def flags(scale: ScoreScale, rows: Flags) -> tuple[float, Flags]:
        allowance = fit_allowance(scale, logits[rows], truth[rows], diameter_mm[rows])
        return allowance, shortfalls(scale, logits) <= allowance * smallness(diameter_mm)

    held_out, counted = np.zeros((2, len(truth)), dtype=bool)
    for fold in folds:
        if min(np.bincount(truth[~fold], minlength=2)) > 2:
            others = fit_scale(logits[~fold], truth[~fold], prevalence=None)
            held_out[fold], counted[fold] = flags(others, ~fold)[1][fold], True
    allowance, flagged = flags(scale, np.ones(len(truth), dtype=bool))
    cancers = in_bands(diameter_mm) & truth & counted
    return SizeRule(
        allowance=allowance,
        added_share=float((flagged & (logits < scale.threshold_logits[0]))[~truth].mean()),
        correlation=flag_correlation(flagged[~truth], patients[~truth]),
        cancers=cancers.sum(axis=1),
        found=(cancers & held_out).sum(axis=1),
    )


def flag_correlation(flagged: Flags, patients: Indices) -> float:
    """The intraclass correlation, from all pairs of one patient's lesions."""
    centred, sizes = flagged - flagged.mean(), np.bincount(patients)
    products = (np.bincount(patients, centred) ** 2).sum() - (centred**2).sum()
    scale = (sizes * (sizes - 1)).sum() * flagged.var()
    return float(np.clip(products / scale, 0, 0.5)) if scale else 0.0
