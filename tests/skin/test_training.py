import json
from dataclasses import replace

import numpy as np
import pytest

from pipelines.errors import InputError
from pipelines.findings import Provenance
from pipelines.learning.bundle import load_bundle, save_bundle
from pipelines.learning.trainer import Task
from pipelines.skin.model import InputMix, model_of
from pipelines.skin.phantom import write_phantom
from pipelines.skin.training.evaluation import Evaluator
from pipelines.skin.training.options import SkinOptions
from pipelines.skin.training.trainer import SkinTrainer
from testbed.cli import coread
from tests.support.skin import (
    analysed,
    imported,
    lesion_rows,
    read_rows,
    write_export,
    write_rows,
    write_tiles,
)


def task_for(table, *, tiles=None, cache=None, **options):
    options = SkinOptions(**{"trees": 20, "folds": 2} | options)
    return Task(data=table, options=options, tiles=tiles, cache=cache)


@pytest.fixture(scope="module")
def whole_captures(tmp_path_factory):
    """Each patient's cancer looks like any other patient's naevi, and unlike their own."""
    random, rows = np.random.default_rng(0), []
    naevi = [row for row in lesion_rows(1, 20) if not row["target"]]
    for patient in range(60):
        usual = random.uniform(0.5, 8)
        for number, naevus in enumerate(naevi):
            colour = usual + random.normal(0, 0.1) + 1.5 * (number == patient % len(naevi))
            ids = {"isic_id": f"{patient}-{number}", "patient_id": f"Patient{patient}"}
            label = {
                "target": int(number == patient % len(naevi)),
                "attribution": "AB"[patient % 2],
            }
            rows.append(naevus | ids | label | {"tbp_lv_norm_color": colour})
    return write_rows(tmp_path_factory.mktemp("site") / "lesions.csv", rows)


def test_evaluate_gives_the_papers_measures_on_the_public_table(data, tmp_path):
    table = data / "skin" / "lesions.csv"
    options = "--trees", 20, "--folds", 3, "--prevalence", 0.002
    coread("evaluate", "skin", table, "--out", tmp_path, *options)

    metrics, html = json.loads((tmp_path / "metrics.json").read_text()), tmp_path / "report.html"
    assert metrics["auc"] > 0.9 and 0.13 < metrics["pauc"] < 0.17
    assert metrics["pauc"] > metrics["marchetti"]["pauc"] > 0.02
    assert 1 < metrics["nnt_80"] < metrics["nnt_90"] < 1 / metrics["prevalence"] == 500
    assert 0 < metrics["melanoma"]["malignant"] < metrics["malignant"] <= 204
    assert 0.3 < metrics["top_15_sensitivity"] < 1
    assert {name for name, row in metrics["ablation"].items() if row} == {
        "measurements",
        "measurements+demographics",
    }
    assert len(metrics["by_hospital"]["measurements"]) == 4 + 1
    assert metrics["correlations"]["Hue inside"] < 0 < metrics["correlations"]["Area"]
    assert "not whole captures" in html.read_text()
    assert "IP_" not in html.read_text() and "ISIC_" not in html.read_text()


def test_shuffled_labels_score_as_chance(data, tmp_path):
    rows = read_rows(data / "skin" / "lesions.csv")[::3]
    labels = np.random.default_rng(0).permutation([row["target"] for row in rows])
    shuffled = [row | {"target": label} for row, label in zip(rows, labels, strict=True)]
    evaluator = Evaluator.of(task_for(write_rows(tmp_path / "shuffled.csv", shuffled)))
    assert evaluator.estimates(evaluator.headline)[0].value == pytest.approx(0.5, abs=0.08)


def test_no_patient_is_on_both_sides_of_a_split(whole_captures):
    # Even where --id names the lesion.
    stacker = Evaluator.of(Task(data=whole_captures, options=SkinOptions(), id="isic_id")).stacker
    patients = stacker.cohort.ids[:, 0]
    splits = [*stacker.folds, *stacker.hospitals.values()]
    assert len(splits) == 5 + 2
    assert not any(set(patients[train]) & set(patients[test]) for train, test in splits)


def test_whole_captures_teach_context_and_probabilities(whole_captures, tmp_path):
    save_bundle(SkinTrainer().train(task_for(whole_captures, calibrate=True)), tmp_path / "site")
    bundle = load_bundle(tmp_path / "site")

    areas = {figure.metric: figure.value for figure in bundle.card.performance}
    assert areas["AUC from measurements+context"] > 0.95 > 0.8 > areas["AUC from measurements"]
    assert bundle.card.provenance is Provenance.SITE_DATA
    assert "Patient1" not in bundle.card.model_dump_json()
    assert SkinTrainer().why_not_activate(bundle) == []

    everyone = SkinTrainer().score(task_for(whole_captures), bundle).columns
    assert everyone["probability"].mean() == pytest.approx(1 / 18, abs=0.02)
    for rows, variant in (
        (18, "measurements+context+demographics"),
        (3, "measurements+demographics"),
    ):
        table = write_rows(tmp_path / "one.csv", read_rows(whole_captures)[:rows])
        findings = analysed(imported(table), model=bundle)
        assert findings.details["variants"] == {variant: rows}
        assert findings.regions[0].probabilities
    table = write_rows(tmp_path / "one.csv", read_rows(whole_captures)[:18])
    alone = SkinTrainer().score(task_for(table), bundle).columns
    assert np.array_equal(alone["score"], everyone["score"][:18])


def test_a_sample_teaches_neither_context_nor_probabilities(whole_captures, tmp_path):
    rows = [
        row
        for at, row in enumerate(read_rows(whole_captures))
        if row["target"] == "1" or at % 5 == 0
    ]
    table = write_rows(tmp_path / "sample.csv", rows)
    assert not any(
        InputMix.CONTEXT in one for one in Evaluator.of(task_for(table)).stacker.variants
    )
    with pytest.raises(InputError, match="--prevalence"):
        SkinTrainer().train(task_for(table, calibrate=True))


def test_too_few_cancers_are_refused(tmp_path):
    rows = lesion_rows(1) + lesion_rows(2) + lesion_rows(3)
    with pytest.raises(InputError, match="10 malignant"):
        SkinTrainer().train(task_for(write_rows(tmp_path / "few.csv", rows)))


def test_an_anonymised_table_is_split_by_the_named_column_and_names_no_tile(
    whole_captures, tmp_path
):
    rows = read_rows(whole_captures)
    rows = [row | {"patient_id": "ANON", "person": row["patient_id"]} for row in rows]
    (tmp_path / f"{rows[0]['isic_id']}.jpg").write_text("no picture")
    task = task_for(write_rows(tmp_path / "one.csv", rows), tiles=tmp_path)
    with pytest.raises(InputError, match="same patient id"):
        SkinTrainer().train(task)
    task, left_out = replace(task, id="person").recording()
    assert SkinTrainer().read_cohort(task).patient_count == 60
    assert ".jpg" in left_out[0].detail and ".jpg" not in left_out[0].reason


def test_a_sheet_of_phantom_captures_gives_a_phantom_model_with_every_variant(tmp_path):
    rows = [
        {"study": str(seed), "label": write_phantom(tmp_path / str(seed), seed, count=20)["label"]}
        for seed in range(8)
    ]
    bundle = SkinTrainer().train(task_for(write_rows(tmp_path / "cases.csv", rows)))

    assert bundle.card.provenance is Provenance.PHANTOM
    assert len(bundle.card.parameters["variants"]) == 12
    findings = analysed(tmp_path / "0", model=bundle)
    assert findings.details["variants"] == {"measurements+tiles+context+demographics": 20}
    assert findings.regions[0].label == rows[0]["label"]
    with pytest.raises(InputError, match="never scores a patient"):
        SkinTrainer().score(task_for(write_rows(tmp_path / "t.csv", lesion_rows())), bundle)
    with pytest.raises(InputError, match="no lesion '1'"):
        SkinTrainer().check(task_for(write_rows(tmp_path / "t.csv", [rows[0] | {"label": 1}])))


def test_the_shipped_network_is_not_evaluated_on_its_own_tiles(data, tmp_path):
    rows = sorted(read_rows(data / "skin" / "tiles.csv"), key=lambda row: row["target"])
    table = write_rows(tmp_path / "tiles.csv", rows[:12] + rows[-12:])
    with pytest.raises(InputError, match="trained on 24 of these tiles"):
        SkinTrainer().evaluate(task_for(table, tiles=data / "skin" / "tiles.zip"))


def test_fine_tuning_gives_a_network_that_is_served(tmp_path):
    rows = []
    for seed in range(1, 21, 2):
        tiles = write_tiles(tmp_path / "tiles", seed, 3)
        rows += [
            {name: row[name] for name in ("isic_id", "target")} for row in lesion_rows(seed, 3)
        ]
    options = {"fine_tune": True, "steps": 1, "batch": 4, "cache": tmp_path / "cache"}
    task = task_for(write_rows(tmp_path / "tiles.csv", rows), tiles=tiles, **options)

    bundle = SkinTrainer().train(task)
    findings = analysed(imported(write_export(tmp_path / "export")), model=bundle)
    assert findings.details["variants"] == {"tiles": 20}
    assert len({region.measurements[1].value for region in findings.regions}) == 20
    assert list(model_of(bundle).scales) == [InputMix.TILES]
    assert len(list((tmp_path / "cache").iterdir())) == 2 + 1
