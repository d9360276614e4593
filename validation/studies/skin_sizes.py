"""Skin: sensitivity by size, and flags in healthy people.

Lesions are scored from measurements and demographics, with thresholds fitted inside five folds by
patient. The aim is 70% of cancers up to 6 mm, with at most 12% of benign lesions flagged. The
figures are optimistic, because the rule's form was chosen on these lesions. Those under 2.5 mm were
all biopsied, unlike a clinic's. The weighted row, which counts small cancers extra, did not hold in
other folds and is not shipped. **With tiles, sensitivity by size is not measured,** because the
network learnt from every public tile.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np

from pipelines.learning.metrics import bootstrap
from pipelines.learning.trainer import Task
from pipelines.skin.method.sizes import BANDS, SMALL_MM, in_bands, shortfalls, smallness
from pipelines.skin.model import InputMix, table_columns, taken
from pipelines.skin.report.wording import usual_range
from pipelines.skin.training import fitting
from pipelines.skin.training.cohort import read_cohort
from pipelines.skin.training.metrics import partial_auc
from pipelines.skin.training.options import SkinOptions
from pipelines.skin.training.sizes import fit_allowance, flag_correlation
from pipelines.skin.training.stacking import Stacker
from recipes.skin import SEED
from testbed import DATA
from validation.figures import SLICE_3D, Figure, Used, share

_INPUTS = InputMix.MEASUREMENTS | InputMix.DEMOGRAPHICS
_RECIPE = replace(fitting.MANY_FEATURES, trees=100)


def run() -> Iterator[Figure]:
    task = Task(data=DATA / "skin" / "lesions.csv", options=SkinOptions(context=False), seed=SEED)
    stacker = Stacker(cohort := read_cohort(task), task)
    columns, truth, rows = (
        table_columns(cohort.lesions, _INPUTS),
        cohort.truth,
        stacker.rows(_INPUTS),
    )
    size_mm, patients = cohort.lesions.diameter_mm, np.unique_inverse(cohort.patients)[1]
    folds = [np.isin(np.arange(len(truth)), test) for _, test in stacker.folds]

    def without(left_out: np.ndarray, weights: np.ndarray | int = 1) -> np.ndarray:
        train = np.repeat(np.arange(len(truth)), (rows & ~left_out) * weights)
        ranker = fitting.fit_ranker(taken(columns, train), truth[train], _RECIPE, seed=SEED)
        return ranker.logits(taken(columns, left_out))

    inner = np.full((len(folds), len(truth)), np.nan)
    for one, other in combinations(range(len(folds)), 2):
        inner[np.ix_([one, other], folds[one] | folds[other])] = without(folds[one] | folds[other])
    logits, weighted = np.zeros((2, len(truth)))
    plain, sized = np.zeros((2, len(truth)), bool)
    in_range = []
    for fold, held_out in zip(folds, inner, strict=True):
        logits[fold] = without(fold)
        weighted[fold] = without(fold, 1 + truth * (size_mm <= SMALL_MM) + truth * (size_mm < 4))
        train = rows & ~fold
        scale = fitting.fit_scale(held_out[train], truth[train], prevalence=None)
        allowance = fit_allowance(scale, held_out[train], truth[train], size_mm[train])
        held_out[fold] = logits[fold]
        flagged = shortfalls(scale, held_out) <= allowance * smallness(size_mm)
        plain[fold], sized[fold] = logits[fold] >= scale.threshold_logits[0], flagged[fold]
        known = train & ~truth
        usual = flagged[known].mean(), flag_correlation(flagged[known], patients[known])
        for patient in np.unique(patients[fold]):
            if (own := rows & ~truth & (patients == patient)).sum() >= 10:
                low, high = usual_range(own.sum(), *usual)
                in_range.append(low <= flagged[own].sum() <= high)

    def figure(what: str, among: np.ndarray, statistic, spec: str = ".0%") -> Figure:
        at = np.flatnonzero(among)
        estimate = bootstrap(
            lambda drawn: statistic(at[drawn]), patients[at], seed=SEED, rounds=200
        )
        count = len(np.unique(patients[at]))
        return Figure(f"{what} ({len(at):,} lesions)", estimate, SLICE_3D, count, Used.YES, spec)

    cancers, tiny = rows & truth, ~cohort.large_enough
    groups = {"Cancers up to 6 mm": cancers & (size_mm <= SMALL_MM), "Benign": rows & ~truth}
    for name, among in groups.items():
        yield figure(f"{name} flagged by one threshold", among, lambda at: plain[at].mean(), ".1%")
    groups |= {f"Cancers {n}": cancers & b for n, b in zip(BANDS, in_bands(size_mm), strict=True)}
    groups |= {"Cancers under 2.5 mm": tiny & truth, "Benign under 2.5 mm": tiny & ~truth}
    for name, among in groups.items():
        yield figure(f"{name} flagged by size", among, lambda at: sized[at].mean(), ".1%")
    yield figure("pAUC", rows, lambda at: partial_auc(truth[at], logits[at]), ".3f")
    yield figure("pAUC, weighted", rows, lambda at: partial_auc(truth[at], weighted[at]), ".3f")
    what = "Patients with 10 or more benign lesions whose flags are in the stated range"
    yield Figure(what, share(in_range), SLICE_3D, len(in_range), Used.YES, ".0%")
