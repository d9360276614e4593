"""Our arrays and measures against scikit-learn's."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logit
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import LocalOutlierFactor

from pipelines.skin.lesions import Lesions
from pipelines.skin.method.context import outlier_factors
from pipelines.skin.method.ranker import Ranker
from pipelines.skin.training import fitting, metrics


def in_captures(names):
    return replace(Lesions.unmeasured([""] * len(names)), captures=np.array(list(names)))


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 12)), max_size=60))
def test_partial_auc_is_the_challenges(cases):
    truth, scores = map(np.array, zip((True, 6), (False, 5), *cases, strict=True))
    official = 0.02 + 0.36 * (roc_auc_score(~truth, -scores, max_fpr=0.2) - 0.5)
    assert metrics.partial_auc(truth, scores) == pytest.approx(official, abs=1e-12)


def test_number_needed_to_triage_follows_the_prevalence():
    scores = np.array([9, 8, 7, 6, 1, 7.5, 6.5, 3, 2, 0, 0, 0, 0, 0, 0])
    truth = np.arange(15) < 5
    own = metrics.number_needed_to_triage(0.8, truth, scores, prevalence=1 / 3)
    rare = metrics.number_needed_to_triage(0.8, truth, scores, prevalence=5 / 1005)
    assert (own, rare) == pytest.approx(((4 + 2) / 4, (4 + 200) / 4))
    assert metrics.number_needed_to_triage(0.9, truth, scores, prevalence=1 / 3) == pytest.approx(
        1.8
    )


def test_top_15_sensitivity_weighs_patients_equally():
    scores, truth = -np.arange(60.0), np.isin(np.arange(60), [0, 14, 15, 25])
    lesions = in_captures("a" * 20 + "b" * 20 + "c" * 20)
    assert metrics.top_sensitivity(lesions, truth, scores) == pytest.approx((2 / 3 + 1) / 2)


def test_the_top_15_estimate_for_a_sample_matches_whole_captures():
    random = np.random.default_rng(0)
    truth = np.arange(40_000) % 100 == 0
    scores, lesions = (
        random.normal(1.5 * truth),
        in_captures((np.arange(40_000) // 100).astype(str)),
    )
    estimate = metrics.expected_top_sensitivity(lesions, truth, scores, capture_size=100)
    assert estimate == pytest.approx(metrics.top_sensitivity(lesions, truth, scores), abs=0.02)


def test_the_outlier_factor_is_scikit_learns_within_each_capture():
    values = np.random.default_rng(0).standard_t(3, (125, 4))
    factors = outlier_factors(in_captures("a" * 120 + "b" * 5), values, np.ones(125, bool))
    standard = (values[:120] - values[:120].mean(axis=0)) / values[:120].std(axis=0)
    theirs = -LocalOutlierFactor(30).fit(standard).negative_outlier_factor_
    np.testing.assert_allclose(factors[:120], theirs, rtol=1e-4)
    assert np.isnan(factors[120:]).all()


def test_stored_arrays_predict_as_the_fitted_estimators_do(monkeypatch):
    fitted = {}

    def remembering(estimator):
        return lambda *args, **kwargs: fitted.setdefault(estimator, estimator(*args, **kwargs))

    names = "HistGradientBoostingClassifier ExtraTreesClassifier Nystroem LogisticRegression"
    for name in names.split():
        monkeypatch.setattr(fitting, name, remembering(getattr(fitting, name)))
    random = np.random.default_rng(0)
    seen, unseen = (
        dict(zip(["fill", *"abc"], random.normal(size=(4, 200)), strict=True)) for _ in range(2)
    )
    truth = seen["a"] * seen["b"] + seen["c"] + random.normal(size=200) > 1
    recipe = replace(fitting.MANY_FEATURES, trees=20)
    ranker = Ranker.load(fitting.fit_ranker(seen, truth, recipe, seed=0).arrays().__getitem__)

    booster, voters, basis, line = fitted.values()
    points = ranker.standardise(unseen)
    expected = (
        recipe.boosted * booster.decision_function(points[:, 1:])
        + recipe.voting * logit(voters.predict_proba(points[:, 1:])[:, 1].clip(1e-3, 1 - 1e-3))
        + recipe.kernel * line.decision_function(basis.transform(points))
    )
    np.testing.assert_allclose(ranker.logits(unseen), expected, atol=1e-6)


def test_a_score_is_a_rank_among_benign_lesions_and_never_ties():
    random = np.random.default_rng(0)
    truth = np.arange(5000) < 100
    logits = random.normal(3 * truth)
    scale = fitting.fit_scale(logits, truth, prevalence=None)
    assert scale.scores(np.quantile(logits[~truth], [0.1, 0.5, 0.9])) == pytest.approx(
        [0.1, 0.5, 0.9], abs=0.01
    )
    assert (np.diff(scale.scores(np.linspace(-8, 8, 200))) > 0).all()
    assert [(logits[truth] >= at).sum() for at in scale.threshold_logits] == [80, 90]
