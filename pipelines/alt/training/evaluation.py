"""The resampling schemes: each gives every case a probability from models that never saw it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from pipelines.alt.size_model import fit_logistic
from pipelines.alt.training.cohort import AltCohort
from pipelines.alt.training.fitting import Fit, fit_combat, fit_model, ranked_columns
from pipelines.alt.training.options import AltOptions
from pipelines.arrays import Flags, Floats
from pipelines.errors import InputError
from pipelines.learning.combat import MIN_SITE_CASES
from pipelines.learning.metrics import auc, diagnostic_table
from pipelines.learning.ridge import ridge_probabilities
from pipelines.learning.splits import Split, balanced_subsample, leave_one_site_out
from pipelines.learning.trainer import Task
from pipelines.parallel import map_cores

BART = "BART"
UNHARMONISED = "BART without ComBat"
ENROLLED = "BART, site enrolled"
GROWN = "BART on grown outlines"
FOREST = "Random forest"
RIDGE = "Ridge logistic regression"
VOLUME = "Volume only"

FOREST_TREES = 500
_MIN_IN_CLASS = 3

_Answers = dict[str, tuple[Floats, float]]
"""Each model's probabilities for a fold's test cases, and its threshold."""
_Extra = Callable[[Fit, AltCohort, AltCohort, AltOptions, int], _Answers]
"""More models for a fold, given its fit, its training and test cases, the options and a seed."""
_View = Callable[[Fit, AltCohort, AltOptions], dict[str, Floats]]
"""Other inputs for a fold's own model, made from the same test cases."""


@dataclass(frozen=True, eq=False)
class HeldOut:
    """One model's held-out probabilities and calls, each (repeats, cases)."""

    probabilities: Floats
    calls: Flags

    @property
    def answered(self) -> Flags:
        return np.asarray(~np.isnan(self.probabilities[0]))

    @property
    def majority(self) -> Flags:
        """Each case's most frequent call; a tie goes to the first repeat."""
        share = self.calls.mean(axis=0)
        return np.asarray(np.where(share == 0.5, self.calls[0], share > 0.5))

    def repeat(self, number: int) -> HeldOut:
        return HeldOut(self.probabilities[[number]], self.calls[[number]])


Results = dict[str, HeldOut]


def figures(cases: AltCohort, held_out: HeldOut) -> dict[str, Any]:
    """A model's AUC and diagnostic table over the cases that it answered, averaged over repeats."""
    known = held_out.answered
    truth, patients = cases.is_positive[known], cases.patients[known]
    return {
        "cases": len(truth),
        "auc": auc(truth, held_out.probabilities[:, known], patients),
        **diagnostic_table(truth, held_out.calls[:, known], patients),
    }


def cross_validate(cases: AltCohort, task: Task[AltOptions], *, compare: bool) -> Results:
    """Cross-validate BART; with `compare`, repeatedly and beside the other models."""
    if min(cases.class_counts.values()) < _MIN_IN_CLASS:
        counts = " and ".join(f"{count} {name}" for name, count in cases.class_counts.items())
        raise InputError(f"{counts} cases are usable; each class needs {_MIN_IN_CLASS}")
    usual = (_volume, _unharmonised, _forest, _ridge) if compare else (_volume,)
    rounds = [
        _Round(
            cases,
            _folds(cases, task, repeat),
            (*usual, *[_top] * (compare and not repeat)),
            (_grown,),
        )
        for repeat in range(task.options.repeats if compare else 1)
    ]
    results = _run(rounds, task, "Cross-validation")
    return {
        name: HeldOut(
            np.vstack([result[name].probabilities for result in results if name in result]),
            np.vstack([result[name].calls for result in results if name in result]),
        )
        for name in results[0]
    }


def leave_sites_out(
    cases: AltCohort, task: Task[AltOptions]
) -> dict[str, tuple[AltCohort, Results]]:
    """Each site's cases and results. A site without which a class is missing gets none."""
    rounds = {
        site: _Round(cases, [split], (_forest, _ridge, _volume), (_enrolled,))
        for site, split in leave_one_site_out(cases.sites.tolist(), cases.patients).items()
        if len(set(cases.is_positive[split[0]])) == 2
    }
    results = _run(list(rounds.values()), task, "Leaving each site out")
    return {
        site: (cases.take(np.sort(one.splits[0][1])), result)
        for (site, one), result in zip(rounds.items(), results, strict=True)
    }


def balance_prevalence(
    cases: AltCohort, task: Task[AltOptions], whole: Results
) -> list[tuple[AltCohort, Results]]:
    """Cross-validation on subsamples in which half of every site's cases are ALT.

    `whole` is the cross-validation of all the cases.
    """
    numbers, rounds = range(task.options.subsamples), []
    for number in numbers:
        rows = balanced_subsample(cases.is_positive, cases.sites.tolist(), seed=task.seed + number)
        if len(rows) == len(cases) and len(numbers) <= len(whole[BART].calls):
            # The rounds of a cohort that is balanced already have its repeats' folds and seeds.
            names = [name for name in (BART, VOLUME) if name in whole]
            return [(cases, {name: whole[name].repeat(at) for name in names}) for at in numbers]
        if len(rows) >= 2 * _MIN_IN_CLASS:
            kept = cases.take(rows)
            rounds.append(_Round(kept, _folds(kept, task, number), (_volume,)))
    results = _run(rounds, task, "Balanced subsamples")
    return [(one.cases, result) for one, result in zip(rounds, results, strict=True)]


@dataclass(frozen=True)
class _Round:
    cases: AltCohort
    splits: list[Split]
    extras: Sequence[_Extra]
    views: Sequence[_View] = ()


def _folds(cases: AltCohort, task: Task[AltOptions], repeat: int) -> list[Split]:
    return cases.folds(task.options.folds, 1000 * task.seed + repeat)


def _run(rounds: list[_Round], task: Task[AltOptions], stage: str) -> list[Results]:
    """For each round, the results of its tested cases in the cohort's order."""
    if not rounds:
        return []
    folds = [(one, split) for one in rounds for split in one.splits]
    work = partial(_answer, task.options, task.seed)
    answers = iter(map_cores(work, list(enumerate(folds)), stage=stage, progress=task.progress))
    results = []
    for one in rounds:
        parts = defaultdict(list)
        for _ in one.splits:
            for name, (probabilities, threshold) in next(answers).items():
                parts[name].append([probabilities, probabilities >= threshold])
        order = np.argsort(np.concatenate([test for _, test in one.splits]))
        joined = {name: np.hstack(pieces)[:, order] for name, pieces in parts.items()}
        results.append({name: HeldOut(both[:1], both[1:] > 0) for name, both in joined.items()})
    return results


def _answer(options: AltOptions, seed: int, fold: tuple[int, tuple[_Round, Split]]) -> _Answers:
    number, (one, split) = fold
    seed = int(np.random.default_rng([seed, number]).integers(2**31))
    train, test = map(one.cases.take, split)
    fit = fit_model(train, options, seed=seed)
    inputs = {BART: fit.inputs(test)}
    for view in one.views:
        inputs |= view(fit, test, options)
    together = fit.probabilities(np.vstack(list(inputs.values()))).reshape(len(inputs), -1)
    answers = {name: (row, fit.threshold) for name, row in zip(inputs, together, strict=True)}
    for extra in one.extras:
        answers |= extra(fit, train, test, options, seed)
    return answers


def _grown(fit: Fit, test: AltCohort, options: AltOptions) -> dict[str, Floats]:
    return {} if test.grown is None else {GROWN: fit.inputs(replace(test, values=test.grown))}


def _enrolled(fit: Fit, test: AltCohort, options: AltOptions) -> dict[str, Floats]:
    if not options.harmonise or len(test) < MIN_SITE_CASES:
        return {}
    return {
        ENROLLED: replace(fit, combat=fit.combat.enrol(test.sites[0], test.values)).inputs(test)
    }


def _volume(
    fit: Fit, train: AltCohort, test: AltCohort, options: AltOptions, seed: int
) -> _Answers:
    if train.volume is None or test.volume is None:
        return {}
    known, new = train.volume, test.volume
    # A standardised table's volumes have lost their zero, and with it their logarithm.
    if min(known.min(), new.min()) > 0:
        known, new = np.log(known), np.log(new)
    return {
        VOLUME: (fit_logistic(known, train.is_positive).predict(new)[0], _plain_threshold(options))
    }


def _unharmonised(
    fit: Fit, train: AltCohort, test: AltCohort, options: AltOptions, seed: int
) -> _Answers:
    if not options.harmonise or len({*train.sites, *test.sites}) < 2:
        return {}
    plain = fit.refitted(train, seed=seed, combat=fit_combat(train, harmonise=False))
    return {UNHARMONISED: (plain.probabilities(plain.inputs(test)), fit.threshold)}


def _forest(
    fit: Fit, train: AltCohort, test: AltCohort, options: AltOptions, seed: int
) -> _Answers:
    from sklearn.ensemble import RandomForestClassifier

    # Its trees hold single precision, and treat values closer than 1e-7 as equal.
    known, new = _standardised(fit, train, test)
    forest = RandomForestClassifier(FOREST_TREES, random_state=seed).fit(known, train.is_positive)
    return {FOREST: (forest.predict_proba(new.clip(-1e30, 1e30))[:, 1], _plain_threshold(options))}


def _ridge(fit: Fit, train: AltCohort, test: AltCohort, options: AltOptions, seed: int) -> _Answers:
    known, new = _standardised(fit, train, test)
    probabilities = ridge_probabilities(known, train.is_positive, train.patients, new, seed=seed)
    return {RIDGE: (probabilities, _plain_threshold(options))}


def _standardised(fit: Fit, train: AltCohort, test: AltCohort) -> list[Floats]:
    """The harmonised features of both, in the training cases' SDs."""
    centre, scale = train.values.mean(axis=0), train.values.std(axis=0)
    return [
        (fit.combat.apply(part.values, part.sites) - centre) / np.where(scale > 0, scale, 1)
        for part in (train, test)
    ]


def _top(fit: Fit, train: AltCohort, test: AltCohort, options: AltOptions, seed: int) -> _Answers:
    if not (counts := [count for count in options.top if count < len(train.names)]):
        return {}
    ranked = ranked_columns(train, fit.combat, options, seed=seed)
    fits = {count: fit.refitted(train, seed=seed, columns=ranked[:count]) for count in counts}
    return {
        f"BART, top {count} features": (one.probabilities(one.inputs(test)), fit.threshold)
        for count, one in fits.items()
    }


def _plain_threshold(options: AltOptions) -> float:
    """A threshold chosen for BART says nothing of another model's probabilities."""
    return 0.5 if options.threshold == "youden" else options.threshold
