import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from scipy.special import ndtr

from pipelines.errors import InputError
from pipelines.learning.bart.fitting import Bart
from pipelines.learning.bart.forest import LEAF, Forest
from pipelines.learning.bart.selection import FeatureSelection, rank_features, select_features
from pipelines.learning.bart.tuning import choose_prior, choose_threshold, mean_probability
from pipelines.learning.metrics import auc
from testbed.stochtree import fit_reference
from tests.support.learning import signal

ROOT = Path(__file__).resolve().parents[2]
SHORT = Bart(trees=20, burn_in=50, draws=100)


def test_our_predictor_matches_stochtrees():
    values, positive = signal(80, 10, seed=0)
    posterior = SHORT.fit(values, positive, seed=0)
    forest = posterior.export()
    on_thresholds = np.repeat(forest.value[forest.feature != LEAF][:20, None], 10, axis=1)
    rows = np.vstack([values, signal(50, 10, seed=1)[0], on_thresholds])
    np.testing.assert_allclose(forest.latent(rows), posterior.latent(rows), atol=1e-12)
    assert (forest.split_counts(10) == posterior.split_counts(10)).all()
    assert (SHORT.fit(values, positive, seed=0).latent(rows) == posterior.latent(rows)).all()


def test_a_features_skew_does_not_change_the_fit():
    values, positive = signal(80, 4, seed=0)
    plain, skewed = (SHORT.fit(x, positive, seed=0).latent(x) for x in (values, np.exp(4 * values)))
    assert (plain == skewed).all()


def test_our_sampling_loop_draws_from_the_posterior_of_stochtrees_own():
    values, positive = signal(90, 3, seed=0)
    positive[:30] = False
    # On ranks the two draw thresholds alike.
    values = rows = values.argsort(axis=0).argsort(axis=0).astype(float)
    bart = Bart(trees=50, burn_in=200, draws=1500)
    theirs = fit_reference(bart, values, positive).predict(rows, terms="y_hat", scale="probability")
    ours = ndtr(bart.fit(values, positive, seed=0).latent(rows))
    assert np.abs(ours.mean(axis=1) - theirs.mean(axis=1)).mean() < 0.02
    assert ours.std(axis=1).mean() == pytest.approx(theirs.std(axis=1).mean(), rel=0.08)


PYMC_SCRIPT = """
import sys
import numpy as np
from pipelines.learning.bart.fitting import Bart

given = np.load(sys.argv[1])
bart = Bart(trees=25, k=3, burn_in=100, draws=100, sampler="pymc-bart")
posterior = bart.fit(given["values"], given["positive"], seed=0)
forest = posterior.export()
own = posterior.latent(given["rows"])
np.savez(sys.argv[1], feature=forest.feature, value=forest.value, own=own)
"""


def test_our_predictor_matches_pymc_barts(tmp_path):
    """pymc-bart needs Python 3.12, so it samples in its own environment and we predict here."""
    python = ROOT / ".venv-pymc" / "bin" / "python"
    assert python.exists(), "python3.12 -m venv .venv-pymc && .venv-pymc/bin/pip install pymc-bart"
    (values, positive), (new, truth) = signal(80, 5, seed=0), signal(100, 5, seed=1)
    # Its thresholds are training values, so those rows test which way a tie goes.
    rows = np.vstack([new, values])
    np.savez(path := tmp_path / "fit.npz", values=values, positive=positive, rows=rows)
    environment = os.environ | {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1"}
    subprocess.run([python, "-c", PYMC_SCRIPT, path], env=environment, check=True)
    fitted = np.load(path)
    latent = Forest(fitted["feature"], fitted["value"], 100, 25, 0.0).latent(rows)
    np.testing.assert_allclose(latent, fitted["own"], atol=1e-12)
    assert auc(truth, ndtr(latent[:100]).mean(axis=1)).value > 0.85


def test_arrays_that_are_not_trees_are_refused():
    with pytest.raises(InputError, match="whole trees"):
        Forest(np.array([0, LEAF]), np.zeros(2), 1, 1, 0.0)
    with pytest.raises(InputError, match="a feature that it does not name"):
        Forest(np.array([3, LEAF, LEAF]), np.zeros(3), 1, 1, 0.0).latent(np.zeros((2, 3)))


def test_cross_validation_shrinks_hard_on_noise_and_little_on_signal():
    values, positive = signal(120, 4, seed=0)
    priors = [Bart(trees=20, k=k) for k in (1, 20)]
    loose, held_out = choose_prior(priors, values, positive, range(120), seed=0)
    assert loose.k == 1 and auc(positive, held_out).value > 0.9
    assert choose_prior(priors, values[:, 2:], positive, range(120), seed=0)[0].k == 20
    new, truth = signal(200, 4, seed=1)
    assert auc(truth, mean_probability(loose.fit(values, positive, seed=0), new)).value > 0.9


def test_a_threshold_is_chosen_for_balance_or_for_sensitivity():
    positive = np.array([0, 1, 0, 0, 0, 1, 1, 1], dtype=bool)
    scores = np.arange(1, 9) / 10
    assert choose_threshold(positive, scores, sensitivity=None) == pytest.approx(0.55)
    assert choose_threshold(positive, scores, sensitivity=0.9) == pytest.approx(0.15)


def test_selection_finds_the_planted_features(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    values, positive = signal(150, 25, seed=0)
    assert set(rank_features(SHORT, values, positive, seed=0)[:2]) == {0, 1}
    bart = Bart(burn_in=50, draws=500)
    found = select_features(bart, values, positive, shuffles=40, seed=0, progress=lambda *_: None)
    assert found.local[:2].all()
    for strict in (found.global_se, found.global_max):
        assert strict[:2].any() and not strict[2:].any()
    assert found.p_values[:2].tolist() == [1 / 41] * 2


def test_the_global_rules_hold_their_error_rate_where_the_local_one_does_not():
    random = np.random.default_rng(0)
    null = random.normal(0.005, 0.001, (400, 200))
    null[:, 0] = 0
    trials = [FeatureSelection(row, null) for row in random.normal(0.005, 0.001, (100, 200))]
    assert np.mean([trial.local[1:].mean() for trial in trials]) == pytest.approx(0.05, abs=0.01)
    assert np.mean([trial.global_max.any() for trial in trials]) < 0.12
    assert np.mean([trial.global_se[1:].any() for trial in trials]) < 0.12
    assert not FeatureSelection(np.eye(200)[0] * 1e-5, null).global_se.any()


def test_too_few_cases_to_split_are_refused():
    SHORT.fit(*signal(11, 3, 0), seed=0)
    with pytest.raises(InputError, match="needs 11"):
        SHORT.fit(*signal(10, 3, 0), seed=0)
