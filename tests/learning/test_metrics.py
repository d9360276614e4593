import numpy as np
import pytest
from MLstatkit import Delong_test
from pytest import approx
from scipy.stats import binomtest
from sklearn import metrics as outside

from pipelines.learning import metrics

KEYS = ("sensitivity", "specificity", "accuracy", "ppv", "npv")

# Table 3 of the ALT paper (206 ALTs, 217 lipomas): true positives, true negatives, then KEYS.
# Harmonised BART's PPV and NPV intervals and the reader's NPV are misprinted there, and are
# corrected here.
TABLE_3 = {
    "BART": (141, 159, "68.45 61.62 74.73 73.27 66.86 79.04 70.92 66.34 75.21",
             "70.85 65.69 75.53 70.98 66.33 75.23"),
    "harmonised": (160, 166, "77.67 71.36 83.16 76.50 70.28 81.97 77.07 72.76 80.99",
                   "75.83 70.94 80.13 78.30 73.46 82.47"),
    "forest": (157, 163, "76.21 69.80 81.85 75.12 68.81 80.72 75.65 71.27 79.67",
               "74.41 69.50 78.76 76.89 72.03 81.12"),
    "reader > 3": (157, 176, "76.21 69.80 81.85 81.11 75.25 86.09 78.72 74.51 82.53",
                   "79.29 74.20 83.60 78.22 73.61 82.22"),
    "reader > 2": (168, 159, "81.55 75.57 86.60 73.27 66.86 79.04 77.30 73.01 81.21",
                   "74.34 69.72 78.47 80.71 75.64 84.93"),
}  # fmt: skip


def numbers(estimate):
    return estimate.value, estimate.low, estimate.high


@pytest.mark.parametrize("column", TABLE_3)
def test_the_papers_table_follows_from_its_counts(column):
    true_positives, true_negatives, *printed = TABLE_3[column]
    truth = np.repeat([True, False], [206, 217])
    called = np.concatenate([np.arange(206) < true_positives, np.arange(217) >= true_negatives])
    table = metrics.diagnostic_table(truth, called)
    ours = [100 * number for key in KEYS for number in numbers(table[key])]
    assert ours == approx(list(map(float, " ".join(printed).split())), abs=0.01)
    assert table["false_positive_rate"].value == approx(1 - table["specificity"].value)
    assert table["misclassification_rate"].value == approx(1 - table["accuracy"].value)


def test_a_perfect_or_silent_classifier_has_exact_intervals_or_none():
    truth = np.arange(20) < 10
    exact = binomtest(10, 10).proportion_ci()
    assert numbers(metrics.diagnostic_table(truth, truth)["ppv"]) == approx((1, exact.low, 1))
    assert f"{metrics.diagnostic_table(truth, np.zeros(20))['ppv']}" == "–"
    assert np.isnan(metrics.auc([True, True], [0.1, 0.2]).value)


@pytest.mark.parametrize("decimals", [0, 6], ids=["tied", "continuous"])
def test_delong_matches_mlstatkit(decimals):
    random = np.random.default_rng(1)
    truth = random.random(150) < 0.4
    first = (1.2 * truth + random.normal(size=150)).round(decimals)
    second = (0.5 * first + random.normal(size=150)).round(decimals)
    z, p, interval, _, area, *_ = Delong_test(truth.astype(int), first, second)
    ours = metrics.compare_aucs(truth, first, second)
    assert (ours.z, ours.p) == approx((abs(z), p))
    assert numbers(metrics.auc(truth, first)) == approx((area, *interval))
    both = np.mean([outside.roc_auc_score(truth, scores) for scores in (first, second)])
    assert metrics.auc(truth, [first, second]).value == approx(both)


def test_mcnemar_gives_the_papers_comparison_of_bart_and_forest():
    """Its Table 2: -1.42% (-3.95% to 1.12%), P = .3616, which 12 and 18 discordant pairs give."""
    first, second = np.repeat([[1, 0], [0, 1], [1, 1]], [12, 18, 393], axis=0).T
    result = metrics.mcnemar(first, second, range(423))
    assert numbers(result.difference) == approx((-0.0142, -0.0395, 0.0112), abs=5e-5)
    assert result.p == approx(0.3616, abs=5e-5)
    assert metrics.mcnemar(first, first, range(423)).p == 1


def test_kappa_matches_scikit_learn_and_its_interval_the_bootstrap():
    random = np.random.default_rng(2)
    first = random.choice(3, 500, p=[0.6, 0.3, 0.1])
    second = np.where(random.random(500) < 0.5, first, random.integers(3, size=500))
    kappa = metrics.cohen_kappa(first, second, range(500))
    assert kappa.value == approx(outside.cohen_kappa_score(first, second))
    resampled = metrics.bootstrap(
        lambda rows: metrics.cohen_kappa(first[rows], second[rows], range(500)).value,
        range(500),
        seed=0,
    )
    assert kappa.interval == approx(resampled.interval, abs=0.008)
    assert metrics.balanced_accuracy(first, second) == approx(
        outside.balanced_accuracy_score(first, second)
    )


def test_copies_of_a_patients_lesion_narrow_no_interval():
    random = np.random.default_rng(4)
    chances = random.random(200)
    truth, first, second = random.random((3, 200)) < chances

    def figures(rows):
        sick, ours, theirs, chance = (one[rows] for one in (truth, first, second, chances))
        versus = metrics.mcnemar(ours == sick, theirs == sick, rows)
        estimates = (
            versus.difference,
            metrics.cohen_kappa(ours, theirs, rows),
            *metrics.calibration_line(sick, chance, rows),
            *metrics.calibration(sick, chance, rows).observed,
        )
        return [versus.p, *(end for one in estimates for end in one.interval)]

    assert figures(np.repeat(range(200), 4)) == approx(figures(np.arange(200)), abs=1e-4)


def test_true_probabilities_are_found_calibrated_and_timid_ones_not():
    random = np.random.default_rng(3)
    chances = random.random(4000)
    truth = random.random(4000) < chances

    def largest_gap(curve):
        return max(abs(o.value - p) for o, p in zip(curve.observed, curve.predicted, strict=True))

    curve = metrics.calibration(truth, chances, range(4000))
    assert curve.brier == approx(outside.brier_score_loss(truth, chances))
    assert largest_gap(curve) < 0.06
    assert largest_gap(metrics.calibration(truth, 0.25 + chances / 2, range(4000))) > 0.15
