from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from scipy.spatial.distance import mahalanobis
from sklearn.datasets import load_wine
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KernelDensity, KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from pipelines.learning.trainer import Task
from pipelines.liver.ensemble import evolution
from pipelines.liver.ensemble.committee import Committee, tally
from pipelines.liver.ensemble.design import ARCHITECTURES, EnsembleDesign
from pipelines.liver.ensemble.estimators import (
    GeneticSelector,
    NeighboursClassifier,
    NetworkClassifier,
    ParzenClassifier,
)
from pipelines.liver.ensemble.voting import VotingEnsemble
from pipelines.liver.model import family_columns
from pipelines.liver.training.evaluation import BootstrapResult, LabelledFeatures, draw, run_rounds
from pipelines.liver.training.options import LiverOptions
from pipelines.texture.planar.settings import PlanarSettings

FAMILIES = family_columns(PlanarSettings())
PLANTED = [3, 17, 40, 60, 80]


def planted(seed, count=150):
    random, labels = np.random.default_rng(seed), np.arange(count) % 4
    rows = random.normal(size=(count, 89))
    rows[:, PLANTED[:4]] += 2 * np.eye(4)[labels]
    rows[:, PLANTED[4]] += 2 * (labels < 2)
    return rows, labels


@pytest.mark.parametrize(
    "estimator",
    [
        GeneticSelector(population=20),
        NetworkClassifier(),
        ParzenClassifier(),
        NeighboursClassifier(),
        VotingEnsemble(
            design=EnsembleDesign(hidden_units=(4,), spreads=(0.2,), epochs=30, population=10)
        ),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_scikit_learns_own_checks(estimator):
    check_estimator(estimator, on_skip=None)


@pytest.mark.parametrize("seed", range(5))
def test_the_search_recovers_planted_features(seed):
    rows, labels = planted(seed)
    rows *= np.geomspace(0.01, 100, 89)
    chosen = GeneticSelector(max_features=5, random_state=seed).fit(rows, labels)
    assert chosen.get_support(indices=True).tolist() == PLANTED
    usual = GeneticSelector(random_state=seed).fit(rows, labels).get_support(indices=True)
    assert set(PLANTED) <= set(usual) and len(usual) <= 10


def test_the_search_finds_what_trying_every_set_finds():
    correlation, means = evolution.class_statistics(*load_wine(return_X_y=True))

    def by_formula(columns):
        inverse = np.linalg.inv(correlation[np.ix_(columns, columns)])
        pairs = combinations(means[list(columns)].T, 2)
        return np.mean([np.log1p(mahalanobis(*pair, inverse) ** 2 / 4) for pair in pairs])

    selector = GeneticSelector(max_features=3, random_state=0).fit(*load_wine(return_X_y=True))
    assert tuple(selector.get_support(indices=True)) == max(
        combinations(range(13), 3), key=by_formula
    )


def test_neighbours_and_parzen_agree_with_scikit_learn():
    rows, labels = planted(0)
    rows, new = rows[:, PLANTED], planted(1)[0][:, PLANTED]
    for count in (1, 4, 9):
        ours = NeighboursClassifier(count=count).fit(rows, labels).predict_proba(new)
        theirs = KNeighborsClassifier(count).fit(rows, labels).predict_proba(new)
        np.testing.assert_allclose(ours, theirs, atol=1e-8)
    parzen = ParzenClassifier().fit(rows, labels)
    kernel = KernelDensity(bandwidth=float(parzen.member_.spread))
    sums = np.transpose(
        [
            np.exp(kernel.fit(rows[labels == c]).score_samples(new)) * sum(labels == c)
            for c in range(4)
        ]
    )
    np.testing.assert_allclose(parzen.predict_proba(new), sums / sums.sum(1)[:, None], atol=1e-6)


def test_the_network_learns_as_well_as_scikit_learns():
    rows = np.random.default_rng(0).normal(size=(300, 2))
    peer = MLPClassifier((8,), "tanh", solver="lbfgs", alpha=1, max_iter=500, random_state=0)
    for task in ((rows, rows.prod(axis=1) > 0), load_wine(return_X_y=True)):
        ours, theirs = (
            cross_val_score(make_pipeline(StandardScaler(), one), *task, cv=3).mean()
            for one in (NetworkClassifier(random_state=0), peer)
        )
        assert ours > max(theirs - 0.03, 0.9)


def test_weights_can_overturn_a_plurality_and_probability_breaks_a_tie():
    opinions = np.array([[0.6, 0.4, 0], [0.6, 0.4, 0], [0, 1, 0], [0, 0.4, 0.6]])[:, None]
    assert tally(opinions, [1, 1, 1, 1]).argmax() == 0
    assert tally(opinions, [0.3, 0.3, 0.9, 0.3]).argmax() == 1
    assert tally(opinions[1:], [1, 1, 1]).argmax() == 1


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_each_architecture_has_five_members_and_survives_as_arrays(architecture):
    (rows, labels), (new, truth) = planted(0), planted(1)
    rows[::7, 50] = new[::3, 50] = np.nan
    design = EnsembleDesign(architecture=architecture)
    ensemble = VotingEnsemble(design=design, families=FAMILIES, random_state=0).fit(rows, labels)
    seats = ensemble.committee_.seats
    mixed = ["network", "parzen", "neighbours", "neighbours", "neighbours"]
    is_mixed = architecture.startswith("mixed")
    assert [seat.member.kind for seat in seats] == (mixed if is_mixed else ["network"] * 5)
    used = len({column for seat in seats for column in seat.columns})
    assert (
        used <= 10
        if architecture == "mixed-selected"
        else (used == 89) == ("-" not in architecture)
    )
    assert ensemble.score(new, truth) > (0.75 if is_mixed else 0.45)
    again = Committee.of(ensemble.committee_.arrays().__getitem__)
    np.testing.assert_array_equal(again.probabilities(new), ensemble.predict_proba(new))


def test_nothing_leaks_between_a_patients_regions():
    """Each patient has a fingerprint and an arbitrary class: only a leak can beat chance."""
    random, patients = np.random.default_rng(0), np.arange(160) // 2
    values = random.normal(size=(80, 89))[patients] + random.normal(0, 0.1, (160, 89))
    sample = LabelledFeatures(
        values=values, labels=patients % 4, patients=patients, families=FAMILIES
    )
    fit, tune, test = (set(patients[rows]) for rows in draw(sample, 0.5, seed=3))
    assert not (fit & tune or fit & test or tune & test) and len(fit | tune | test) == 80

    def accuracy(sample):
        rounds = run_rounds(
            sample, Task(data=None, options=LiverOptions(rounds=12)), ["mixed-fused"]
        )
        return BootstrapResult.of(sample, rounds, ("mixed-fused", "weighted")).right.mean()

    assert accuracy(sample) < 0.38
    assert accuracy(replace(sample, patients=np.arange(160))) > 0.55
