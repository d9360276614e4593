"""`train`, `evaluate` and `score` on tables of features."""

import json

import numpy as np
import pytest

from pipelines.alt.size_model import fit_logistic, shipped_model
from pipelines.alt.training import evaluation
from pipelines.alt.training.cohort import Listing, table_cohort
from pipelines.alt.training.options import AltOptions
from pipelines.learning.bundle import load_bundle
from pipelines.learning.metrics import auc
from pipelines.learning.trainer import Task
from pipelines.tables import read_table
from recipes.alt_volume_context import build
from tests.support.learning import QUICK, coread_here, signal, write_columns

BRIEF = ("--repeats", 1, "--top", "", "--shuffles", 0, "--subsamples", 0)
SITE_SHIFTS = {"North": 0, "South": 4, "East": -4, "West": 12}


@pytest.fixture(autouse=True)
def few_forest_trees(monkeypatch):
    monkeypatch.setattr(evaluation, "FOREST_TREES", 20)


def cohort(path, seed, sites=("North", "South", "East"), cases=90, **changes):
    values, is_alt = signal(cases, 8, seed)
    names = np.resize(np.repeat(sites, 2), cases)
    values += np.array([SITE_SHIFTS[name] for name in names])[:, None]
    random = np.random.default_rng(seed)
    columns = {
        "ID": [f"P{seed}-{row:03}" for row in range(cases)],
        "Label": np.where(is_alt, "ALT", "Lipoma"),
        "Site": names,
        "reader": np.clip(np.round(2.2 + 1.6 * is_alt + random.normal(size=cases)), 1, 5),
        "volume_ml": np.exp(4 + 0.6 * is_alt + random.normal(size=cases)),
        **{f"texture_{index}": column for index, column in enumerate(values.T)},
    }
    return write_columns(path, **{k: v for k, v in (columns | changes).items() if v is not None})


def evaluate(table, *options):
    out = table.with_name("report")
    assert coread_here("evaluate", "alt", table, "--out", out, *QUICK, *options) is None
    return json.loads((out / "metrics.json").read_text()), (out / "report.html").read_text()


def train(table, *options):
    out = table.with_suffix(".bundle")
    assert coread_here("train", "alt", table, "--out", out, *QUICK, *options) is None
    return out


def score(table, *options):
    out = table.with_name("scores.csv")
    assert coread_here("score", "alt", table, "--out", out, *options) is None
    return read_table(out)


def test_evaluation_runs_every_scheme_and_names_no_patient(tmp_path):
    options = ("--repeats", 2, "--top", "2,4", "--shuffles", 20, "--subsamples", 1)
    metrics, html = evaluate(cohort(tmp_path / "cases.csv", 0), *options)
    areas = {name: model["auc"]["value"] for name, model in metrics["models"].items()}
    assert metrics["auc"] == areas["BART"] > 0.9 and metrics["features"] == 9
    assert areas["BART"] > areas["BART without ComBat"] + 0.05
    assert min(areas["BART, top 2 features"], areas["Random forest"]) > 0.85
    assert 0.5 < metrics["volume_only_auc"] < 0.8
    assert metrics["comparisons"]["BART against Volume only"]["delong"]["p"] < 0.01
    assert 0 < metrics["comparisons"]["BART against Reader, score > 3"]["kappa"]["value"] < 1
    sites = metrics["leave_one_site_out"]
    assert set(sites) == {"North", "South", "East"}
    east = {name: model["accuracy"]["value"] for name, model in sites["East"].items()}
    assert east["BART, site enrolled"] > 0.75 and east["BART"] < 0.6
    assert metrics["balanced_subsamples"][0]["BART"]["auc"]["value"] > 0.85
    assert set(list(metrics["selection"]["top"])[:2]) == {"texture_0", "texture_1"}
    assert html.count("<img") == 5 and "phantom" not in html
    assert "P0-" not in html + json.dumps(metrics)


def test_a_cohort_that_is_balanced_already_is_not_fitted_again(tmp_path, capsys):
    table = cohort(tmp_path / "cases.csv", 0, cases=48)
    fitted, _ = evaluate(table, *BRIEF, "--subsamples", 2)
    assert "Balanced subsamples" in capsys.readouterr().err
    reused, _ = evaluate(table, *BRIEF, "--subsamples", 2, "--repeats", 3)
    assert "Balanced subsamples" not in capsys.readouterr().err
    first, second = reused["balanced_subsamples"]
    assert [first, second] == fitted["balanced_subsamples"] and first != second


def test_nothing_leaks_through_selection_or_a_patients_second_lesion(tmp_path):
    """Pure noise, each patient twice: either leak would put the AUC far above one half."""
    noise = np.repeat(np.random.default_rng(0).normal(size=(300, 60)), 2, axis=1)
    patients = np.repeat(np.arange(60), 2)
    features = {f"f{index}": column for index, column in enumerate(noise)}
    table = write_columns(tmp_path / "noise.csv", id=patients, label=patients % 2, **features)
    metrics, html = evaluate(table, *BRIEF, "--features", 5, "--threshold", "youden")
    assert 0.3 < metrics["auc"] < 0.65
    assert metrics["volume_only_auc"] is None and "no volume-only baseline" in html


def test_a_trained_model_scores_new_rows_and_enrols_a_site(tmp_path, capsys):
    model = train(cohort(tmp_path / "cases.csv", 0), "--sensitivity", 0.97, "--k", "2,5")
    assert "will not activate it: its preprocessing differs" in capsys.readouterr().out
    card = load_bundle(model).card
    assert card.provenance == "site-data" and card.parameters["threshold"] < 0.45
    assert "P0-007" in card.training_patients and b"P0-007" not in model.read_bytes()

    truth = np.arange(90) % 2
    scores = score(cohort(tmp_path / "new.csv", 1, Label=None), "--model", model)
    assert scores.columns[:2] == ("ID", "score") and scores.text("ID")[3] == "P1-003"
    low, probability, high = scores.matrix(["low", "score", "high"]).T
    assert (
        auc(truth, probability).value > 0.9 and ((low < probability) & (probability < high)).all()
    )
    assert not any(scores.text("note"))
    threshold, classes = card.parameters["threshold"], np.array(scores.text("class"))
    assert set(classes[low >= threshold]) == {"alt"}
    assert set(classes[(low < threshold) & (threshold <= high)]) == {"indeterminate"}
    assert set(classes[high < threshold]) <= {"lipoma"}

    west = cohort(tmp_path / "west.csv", 2, sites=["West"], Label=None)
    unseen = score(west, "--model", model)
    assert set(unseen.text("class")) == {""}
    assert all("far from" in note and "not seen this site" in note for note in unseen.text("note"))
    enrolled = train(west, "--enrol", model)
    assert auc(truth, score(west, "--model", enrolled).numbers("score")).value > 0.9
    again = score(tmp_path / "new.csv", "--model", enrolled).numbers("score")
    assert (again == probability).all()

    few = cohort(tmp_path / "few.csv", 3, sites=["West"], cases=8)
    assert "needs 20" in coread_here("train", "alt", few, "--enrol", model, "--out", enrolled)
    assert "already knows" in coread_here("train", "alt", west, "--enrol", enrolled, "--out", model)


def test_one_marked_row_makes_a_model_that_scores_only_marked_rows(tmp_path):
    table = cohort(tmp_path / "cases.csv", 0, coread_phantom=[1] + [0] * 89)
    model = train(table)
    assert load_bundle(model).card.provenance == "phantom"
    out = tmp_path / "out.csv"
    assert "line 3" in coread_here("score", "alt", table, "--model", model, "--out", out)
    assert not out.exists()
    marked = cohort(tmp_path / "marked.csv", 1, coread_phantom=[1] * 90)
    assert len(score(marked, "--model", model)) == 90


def test_ids_and_other_labels_are_never_features_and_gaps_are_named(tmp_path):
    table = write_columns(
        tmp_path / "cases.csv",
        **{"": [0, 1, 2], "MRN": [5, 6, 7], "lesion_id": [1, 2, 3], "target": [1, 0, 0]},
        mdm2=["yes", "no", ""],
        original_glcm_Id=[0.5, None, 0.25],
    )
    left_out = []
    task = Task(data=table, options=AltOptions(), label="mdm2", left_out=left_out.append)
    cases = table_cohort(Listing.read(task, labelled=True), task)
    assert cases.names == ("original_glcm_Id",) and len(cases) == 1
    assert {case.line: case.reason for case in left_out} == {
        3: "it has no value for original_glcm_Id",
        4: "it has no label",
    }


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"Label": ["ALT", "unsure"] * 45}, (), "line 3, column 'Label': 'unsure' is none of"),
        ({"Label": ["ALT"] * 90}, (), "90 ALT and 0 lipoma cases are usable"),
        ({}, ("--label", "truth"), "no column named 'truth'"),
        ({}, ("--threshold", 50), "--threshold: "),
        ({}, ("--bias-corrected",), "needs the 1132 columns"),
    ],
)
def test_a_faulty_request_is_refused_with_its_cause(tmp_path, changes, options, message):
    table = cohort(tmp_path / "cases.csv", 0, **changes)
    assert message in coread_here("train", "alt", table, "--out", tmp_path / "m.bundle", *options)
    assert list(tmp_path.iterdir()) == [table]


def test_bart_learns_the_real_cohort(data, tmp_path):
    table, out = data / "lipoma-tables" / "pyradiomics_zscored.csv.gz", tmp_path / "real.bundle"
    options = ("--folds", 5, "--k", 2, "--burn-in", 100, "--draws", 200)
    assert coread_here("train", "alt", table, "--out", out, *options) is None
    card = load_bundle(out).card
    areas = {figure.metric: figure.value for figure in card.performance}
    assert card.cases == 114 and "1015" in card.method
    assert min(areas["AUC"], areas["AUC of volume alone"]) > 0.77


def test_the_recipe_rebuilds_the_shipped_model(data):
    rebuilt, shipped = build(data / "lipoma-tables"), shipped_model()
    assert rebuilt.card.sentence() == shipped.card.sentence()
    for name, array in shipped.arrays.items():
        np.testing.assert_allclose(rebuilt.arrays[name], array, atol=1e-6)


def test_the_shipped_model_gives_shares_by_volume_and_never_a_class(tmp_path):
    where = ("--data-dir", tmp_path / "data")
    table = write_columns(tmp_path / "v.csv", id="abcd", volume_ml=[30, 365, 9000, None])
    scores = score(table, *where)
    shares = scores.numbers("score", missing_ok=True)
    assert shares[0] < 0.2 < 0.5 < shares[1] < 0.8 and np.isnan(shares[3])
    assert not any(scores.text("class"))
    assert [bool(note) for note in scores.text("note")] == [False, False, True, True]
    standardised = write_columns(table, original_shape_VoxelVolume=[-0.5, 0.5])
    out = tmp_path / "out.csv"
    assert "no real volumes" in coread_here("score", "alt", standardised, "--out", out, *where)


def test_the_size_curve_recovers_a_known_one_and_its_interval_covers_it():
    random, inputs, covered = np.random.default_rng(0), np.linspace(2, 8, 115), []
    truth = 1 / (1 + np.exp(6 - 1.2 * inputs))
    for _ in range(200):
        _, low, high = fit_logistic(inputs, random.random(115) < truth).predict(inputs)
        covered.append((low < truth) & (truth < high))
    assert np.mean(covered) == pytest.approx(0.95, abs=0.03)
