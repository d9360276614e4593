"""ALT: the learners for a site's model.

Each learner is fitted on 1015 standardised features in the cohort's 100 published splits. The value
is its gain in AUC over volume alone, with Nadeau and Bengio's interval, and none is shown to beat
volume. The BART rows are optimistic by up to 0.03, because giving it ranks was chosen after seeing
these splits.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from pipelines.learning.bart.fitting import Bart
from pipelines.learning.bart.selection import rank_features
from pipelines.learning.bart.tuning import choose_prior, mean_probability
from pipelines.learning.metrics import auc
from pipelines.parallel import map_cores
from validation.figures import LIPOMAS, Figure, Used
from validation.studies._lipo_splits import Cohort


def run() -> Iterator[Figure]:
    cohort = Cohort()
    numbers = [*range(len(cohort.splits))]
    results = map_cores(partial(_areas, cohort), numbers, stage="Split", progress=lambda *_: None)
    by_volume = [auc(cohort.is_alt[test], cohort.volume[test]).value for _, test in cohort.splits]
    for name in results[0]:
        areas = [result[name] for result in results]
        gain = cohort.mean_over_splits(np.subtract(areas, by_volume))
        what = f"{name} (mean AUC {np.mean(areas):.3f})"
        yield Figure(what, gain, LIPOMAS, len(cohort.is_alt), Used.YES, "+.3f")


def _areas(cohort: Cohort, seed: int) -> dict[str, float]:
    train, test = cohort.splits[seed]
    known, labels, unseen = cohort.values[train], cohort.is_alt[train], cohort.values[test]

    def bart(model: Bart, columns=slice(None), truth: np.ndarray = labels) -> np.ndarray:
        return mean_probability(model.fit(known[:, columns], truth, seed=seed), unseen[:, columns])

    tuned = bart(choose_prior([Bart(k=k) for k in (2, 3, 5)], known, labels, train, seed=seed)[0])
    top_ten = rank_features(Bart().shortened(), known, labels, seed=seed)[:10]
    forest = RandomForestClassifier(500, random_state=seed).fit(known, labels)
    shuffled = np.random.default_rng(seed).permutation(labels)
    scores = {
        "BART, cross-validated prior: the default": tuned,
        "BART, k = 2": bart(Bart()),
        "BART, top 10 features": bart(Bart(), top_ten),
        "BART, the 14 shape features": bart(Bart(), ["_shape_" in name for name in cohort.names]),
        "Mean rank of BART and volume": _ranks(tuned) + _ranks(cohort.volume[test]),
        "Random forest, 500 trees": forest.predict_proba(unseen)[:, 1],
        "BART, training labels shuffled": bart(Bart(), truth=shuffled),
    }
    return {name: auc(cohort.is_alt[test], values).value for name, values in scores.items()}


def _ranks(scores: np.ndarray) -> np.ndarray:
    return scores.argsort().argsort().astype(float)
