"""`evaluate --model`, the tables of every evaluation, and `--save-features`."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, roc_auc_score

import coread
from pipelines.alt.model import PREPROCESSING
from pipelines.learning.bundle import save_bundle
from pipelines.learning.card import TrainingPatients
from pipelines.learning.cohort import TRAINING_CASES
from pipelines.learning.metrics import auc, calibration_line, diagnostic_table
from pipelines.learning.ridge import ridge_probabilities
from pipelines.tables import read_table
from pipelines.texture.names import FEATURE_NAMES
from tests.support.learning import coread_here, signal, write_columns

QUICK = {"folds": 3, "k": 2, "trees": 20, "burn_in": 30, "draws": 60}

pytestmark = pytest.mark.filterwarnings("ignore:The service will not activate")


@pytest.fixture(scope="module", autouse=True)
def one_core():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOKY_MAX_CPU_COUNT", "1")
        yield


def columns_of(seed):
    values, is_alt = signal(60, 12, seed)
    return {
        "patient_id": [f"MRN{seed}-{row}" for row in range(60)],
        "label": np.where(is_alt, "ALT", "lipoma").tolist(),
        "volume_ml": np.exp(4 + values[:, 0] / 2).tolist(),
        **{f"texture_{at}": column.tolist() for at, column in enumerate(values.T)},
    }


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    table = write_columns(tmp_path_factory.mktemp("model") / "old.csv", **columns_of(0))
    return coread.train("alt", table, **QUICK)


def test_a_frozen_models_figures_are_those_of_its_scores(model, tmp_path):
    table, out = write_columns(tmp_path / "new.csv", **columns_of(1)), tmp_path / "report"
    save_bundle(model, tmp_path / "site.bundle")
    options = "--model", tmp_path / "site.bundle", "--out", out
    assert coread_here("evaluate", "alt", table, *options) is None
    metrics, rows = (
        json.loads((out / "metrics.json").read_text()),
        read_table(out / "predictions.csv"),
    )
    truth, scores = np.array(rows.text("label")) == "ALT", rows.numbers("probability_ALT")
    assert scores.tolist() == coread.score("alt", table, model=model)["score"]
    assert metrics["auc"] == pytest.approx(roc_auc_score(truth, scores)) and metrics["auc"] > 0.85
    assert metrics["calibration"]["ALT"]["brier"] == pytest.approx(brier_score_loss(truth, scores))
    assert metrics["overlap"]["can_tell"] and not metrics["overlap"]["lines"]
    assert 0.7 < metrics["volume_only_auc"] < metrics["auc"]
    assert not any("MRN" in path.read_text() for path in out.iterdir())


def test_training_patients_are_named_by_line_and_left_out(model, tmp_path):
    old, new = columns_of(0), columns_of(1)
    new["patient_id"][0] = old["patient_id"][7].lower()
    for name in set(new) - {"patient_id"}:  # the same images under another pseudonym
        new[name][4] = old[name][10]
    new["patient_id"][5] = new["patient_id"][4]
    with pytest.warns(UserWarning, match=r"2 patients, with 3 cases \(sheet lines: 2, 6, 7\)"):
        done = coread.evaluate("alt", write_columns(tmp_path / "new.csv", **new), model=model)
    overlap = done.metrics["overlap"]
    assert (overlap["lines_by_id"], overlap["lines_by_content"]) == ([2], [6])
    assert done.metrics["cases_tested"] == 57 and sum(done.predictions["training_patient"]) == 3


def test_the_training_cohort_never_passes_for_a_validation(model, tmp_path):
    table = write_columns(tmp_path / "old.csv", **columns_of(0))
    with pytest.warns(UserWarning, match="on training patients and flatter"):
        assert coread.evaluate("alt", table, model=model).metrics["on_training_patients"]


def test_where_overlap_cannot_be_told_the_report_says_so(model, tmp_path):
    arrays = {name: one for name, one in model.arrays.items() if name != TRAINING_CASES}
    card = model.card.model_copy(update={"training_patients": TrainingPatients()})
    columns = columns_of(0)
    table = write_columns(tmp_path / "old.csv", **columns)
    with pytest.warns(UserWarning, match="cannot tell .* the bundle holds no record"):
        done = coread.evaluate("alt", table, model=replace(model, card=card, arrays=arrays))
    assert not done.metrics["overlap"]["can_tell"] and "cannot tell" in done.html
    del (columns := columns_of(1))["patient_id"]
    with pytest.warns(UserWarning, match="cannot tell .* names no patient for 60 cases"):
        coread.evaluate("alt", write_columns(table, **columns), model=model)


def test_a_phantom_model_is_not_validated_on_patients(tmp_path):
    marked = write_columns(tmp_path / "a.csv", **columns_of(0), coread_phantom=[1] * 60)
    model = coread.train("alt", marked, **QUICK)
    with pytest.raises(coread.InputError, match="never scores a patient"):
        coread.evaluate("alt", write_columns(tmp_path / "b.csv", **columns_of(1)), model=model)


def test_cross_validation_writes_every_case_and_saved_features_train_the_same_model(
    model, tmp_path, monkeypatch
):
    monkeypatch.setattr("pipelines.alt.training.evaluation.FOREST_TREES", 10)
    columns = {name: [*cells, cells[0]] for name, cells in columns_of(0).items()}
    columns["label"][-1] = ""
    table, saved = write_columns(tmp_path / "old.csv", **columns), tmp_path / "features.csv"
    brief = {"repeats": 1, "top": (), "shuffles": 0, "subsamples": 0, **QUICK}
    with pytest.warns(UserWarning, match="line 62: it has no label"):
        done = coread.evaluate("alt", table, out=tmp_path, save_features=saved, **brief)
    rows, truth = read_table(tmp_path / "predictions.csv"), np.arange(60) % 2 == 1
    assert rows.numbers("line").tolist() == list(range(2, 62))
    for column, key in (("probability_ALT", "auc"), ("Ridge logistic regression", "ridge_auc")):
        assert roc_auc_score(truth, rows.numbers(column)) == pytest.approx(done.metrics[key])
    assert read_table(tmp_path / "left_out.csv").cells.tolist() == [["62", "it has no label"]]
    assert "MRN" not in saved.read_text()
    again = coread.train("alt", saved, **QUICK)
    assert np.array_equal(again.array("value"), model.array("value"))
    with pytest.raises(coread.InputError, match="would overwrite"):
        coread.train("alt", table, save_features=table)


def test_the_calibration_line_is_a_logistic_regression_on_the_logits():
    random = np.random.default_rng(0)
    logits = random.normal(0, 2, 4000)
    truth = random.random(4000) < expit(0.5 * logits)
    slope = calibration_line(truth, expit(logits), range(4000))[1]
    peer = LogisticRegression(C=1e9, tol=1e-8).fit(logits[:, None], truth)
    assert (
        slope.value == pytest.approx(peer.coef_.item(), abs=1e-3) and slope.low < 0.5 < slope.high
    )
    intercept = calibration_line(truth, expit(0.5 * logits - 1), range(4000))[0]
    assert intercept.low < 1 < intercept.high
    assert np.isnan(calibration_line(logits > 0, expit(logits), range(4000))[1].value)


def test_ridge_on_more_features_than_cases_is_scikit_learns():
    (known, positive), (new, _) = signal(40, 100, 0), signal(20, 100, 1)
    ours = ridge_probabilities(known, positive, np.arange(40), new, seed=0)
    peers = (LogisticRegression(C=c, tol=1e-9).fit(known, positive) for c in np.logspace(-4, 1, 6))
    assert any(np.allclose(ours, one.predict_proba(new)[:, 1], atol=5e-3) for one in peers)


def test_the_shipped_skin_model_is_validated_on_a_table(data, tmp_path):
    lines = (data / "skin" / "lesions.csv").read_text().splitlines()
    (tmp_path / "some.csv").write_text("\n".join([lines[0], *lines[1::8]]))
    with pytest.warns(UserWarning, match="cannot tell"):
        done = coread.evaluate("skin", tmp_path / "some.csv", model="shipped")
    strict, wide = (one["cancers_flagged"]["value"] for one in done.metrics["thresholds"].values())
    assert done.metrics["sensitivity"] == strict <= wide and done.metrics["pauc"] > 0.1
    unscored = [
        line
        for line, score in zip(*map(done.predictions.get, ("line", "score")), strict=True)
        if score is None
    ]
    assert unscored == [case.line for case in done.left_out]
    assert done.metrics["overlap"]["lines_by_content"], "its network learnt from these tiles"


def radiomic_table(path, bias, parameters="default"):
    values, is_alt = signal(24, len(FEATURE_NAMES), 0)
    return write_columns(
        path,
        label=is_alt,
        coread_bias_correction=np.resize(bias, 24),
        coread_parameters=[parameters] * 24,
        **dict(zip(FEATURE_NAMES, values.T, strict=True)),
    )


def test_a_table_says_how_it_was_made_and_only_like_meets_like(tmp_path):
    corrected = radiomic_table(tmp_path / "n4.csv", ["N4"])
    plain = radiomic_table(tmp_path / "plain.csv", ["none"])
    custom = radiomic_table(tmp_path / "custom.csv", ["N4"], "custom-0123456789ab")
    model = coread.train("alt", corrected, **QUICK)
    assert model.card.preprocessing == PREPROCESSING
    assert coread.train("alt", plain, **QUICK).card.preprocessing != PREPROCESSING
    with pytest.raises(coread.InputError, match="other parameters than the service's"):
        coread.train("alt", custom, **QUICK)
    with pytest.raises(coread.InputError, match="made another way than those of line 2"):
        coread.train("alt", radiomic_table(tmp_path / "mixed.csv", ["N4", "none"]), **QUICK)
    for table, message in ((plain, "with --bias-correct"), (custom, "other parameters")):
        with pytest.raises(coread.InputError, match=message):
            coread.score("alt", table, model=model)
    declared = coread.score("alt", plain, model=model, bias_corrected=True)
    assert declared == coread.score("alt", corrected, model=model)


def test_a_patients_repeated_lesions_do_not_narrow_the_intervals():
    values, truth = signal(40, 2, 0)
    scores, thrice = values[:, 0], np.repeat(np.arange(40), 3)
    once = diagnostic_table(truth, scores > 1) | {"auc": auc(truth, scores)}
    truth, scores = truth[thrice], scores[thrice]
    again = diagnostic_table(truth, scores > 1, thrice) | {"auc": auc(truth, scores, thrice)}
    for name, figure in once.items():
        assert again[name].interval == pytest.approx(figure.interval, abs=0.004), name
    assert auc(truth, scores).low > once["auc"].low + 0.02
