"""A phantom cohort through `train`, `evaluate`, `score` and the service."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest

from pipelines.errors import InputError
from pipelines.imaging.reading import read_study
from pipelines.learning.bundle import load_bundle
from pipelines.learning.metrics import auc
from pipelines.liver.classes import CLASSES
from pipelines.liver.model import LiverModel
from pipelines.liver.phantom import paint_abdomen, write_phantom
from pipelines.liver.pipeline import Liver, LiverSettings
from pipelines.tables import write_table
from recipes.liver_phantom_ensemble import write_sheet
from testbed.recorder import Recorder
from testbed.service import Service
from tests.support.learning import coread_here
from tests.support.liver import answer, write_scans


def rows_of(path):
    with path.open(encoding="utf-8-sig") as stream:
        return list(csv.DictReader(stream))


def rewritten(folder, path, **columns):
    rows = rows_of(folder / "features.csv")
    for name, values in columns.items():
        rows = [row | {name: value} for row, value in zip(rows, values, strict=True)]
    write_table(path, list(rows[0]), (row.values() for row in rows))
    return path


def evaluated(table, out):
    assert coread_here("evaluate", "liver", table, "--out", out, "--rounds", 8) is None
    return json.loads((out / "metrics.json").read_text())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("liver")
    sheet = write_sheet(folder, range(100, 124), slices=5)
    options = (
        "--rounds",
        10,
        "--cache",
        folder / "cache",
        "--save-features",
        folder / "features.csv",
    )
    assert coread_here("train", "liver", sheet, "--out", folder / "site.bundle", *options) is None
    return folder


def test_texture_parts_what_attenuation_cannot(folder, tmp_path):
    solid = [row for row in rows_of(folder / "features.csv") if row["label"] in CLASSES[2:]]
    overlap = auc(
        [r["label"] == "hcc" for r in solid], [float(r["firstorder_mean"]) for r in solid]
    )
    assert overlap.low < 0.5 < overlap.high
    metrics = evaluated(folder / "features.csv", tmp_path)
    assert metrics["phantom"] and metrics["patients"] == 24 and len(metrics["architectures"]) == 10
    assert metrics["accuracy"] > max(0.7, metrics["baselines"]["mean_attenuation"]["value"])
    assert "measured on phantoms" in (tmp_path / "report.html").read_text()


def test_probabilities_admit_the_confusion_of_haemangioma_with_hcc(folder):
    """The shipped model has never seen these patients."""
    model, rows = LiverModel.of(Liver().shipped_model()), rows_of(folder / "features.csv")
    verdicts = [
        model.verdict(np.array([float(row[n] or "nan") for n in model.texture.names]))
        for row in rows
    ]
    pairs = [(v, row) for v, row in zip(verdicts, rows, strict=True) if v.name == "haemangioma"]
    claimed = np.mean([verdict.probabilities["hcc"] for verdict, _ in pairs])
    assert claimed > 0.15
    assert claimed == pytest.approx(np.mean([row["label"] == "hcc" for _, row in pairs]), abs=0.2)


def test_shuffled_labels_give_chance(folder, tmp_path):
    labels = np.random.default_rng(0).permutation(CLASSES * 24)
    shuffled = rewritten(folder, tmp_path / "shuffled.csv", label=labels)
    for one in evaluated(shuffled, tmp_path)["architectures"].values():
        assert one["accuracy"]["value"] == pytest.approx(0.25, abs=0.13)
    coread_here("train", "liver", shuffled, "--out", tmp_path / "s.bundle", "--rounds", 10)
    reasons = Liver().trainer(LiverSettings()).why_not_activate(load_bundle(tmp_path / "s.bundle"))
    assert "no better than chance" in reasons[0]


def test_the_service_uses_the_trained_model(folder, tmp_path):
    write_phantom(tmp_path / "new", 201, labels=["cyst"], drawn="ellipse", slices=8)
    with (
        Recorder() as pacs,
        Service(
            tmp_path / "node", send_to=pacs.address, work={"pipelines": ["liver"], "workers": 1}
        ) as service,
    ):
        install = ("models", "install", folder / "site.bundle", "--activate")
        assert coread_here(*install, "--config", service.config) is None
        service.push(tmp_path / "new")
        served = service.findings(*service.settled(read_study([tmp_path / "new"]).uid))
    assert served["model"]["name"] == "liver-ensemble" and served["conclusion"] == "cyst"
    assert len(served["regions"][0]["probabilities"]) == 4 and pacs.received


def test_a_sites_model_scores_a_patient_as_the_pipeline_does(folder, tmp_path):
    table = rewritten(folder, tmp_path / "site.csv", coread_phantom=[0] * 96)
    coread_here("train", "liver", table, "--out", tmp_path / "site.bundle", "--rounds", 5)
    write_phantom(tmp_path / "new", 203, slices=6)
    entry = answer(tmp_path / "new", model=load_bundle(tmp_path / "site.bundle"), patient=True)
    assert entry["model"]["provenance"] == "site-data"
    write_table(tmp_path / "new.csv", ["study"], [["new"], ["absent"]])
    options = ("--out", tmp_path / "scores.csv", "--cache", tmp_path, "--model")
    assert not coread_here(
        "score", "liver", tmp_path / "new.csv", *options, tmp_path / "site.bundle"
    )
    scored, absent = rows_of(tmp_path / "scores.csv")
    assert float(scored["score"]) == pytest.approx(entry["regions"][0]["probabilities"]["hcc"])
    assert not absent["score"] and "does not exist" in absent["note"]
    assert "never scores" in coread_here("score", "liver", table, *options, folder / "site.bundle")


def test_a_sheet_may_name_any_outline_and_spell_labels_its_own_way(tmp_path, capsys):
    scan = paint_abdomen(8, ["normal", "haemangioma"], slices=6)
    names = ("Normal liver", "Segment VII")
    write_scans(tmp_path / "a", scan.volume, outlines=dict(zip(names, scan.regions, strict=True)))
    rows = [("a", "normal_liver", "Healthy"), ("a", names[1], "Hemangioma"), ("a", "Other", "HCC")]
    write_table(tmp_path / "sheet.csv", ["Study", "ROI", "Diagnosis"], rows)
    assert not coread_here(
        "train", "liver", tmp_path / "sheet.csv", "--dry-run", "--cache", tmp_path
    )
    said = capsys.readouterr()
    assert "1 normal, 0 cyst, 1 haemangioma, 0 hcc" in said.out and "Line 4 is left out" in said.err


def test_a_model_for_other_settings_or_with_unsound_arrays_is_refused(folder):
    bundle = load_bundle(folder / "site.bundle")
    (reason,) = Liver().trainer(LiverSettings(texture={"pixel_mm": 1})).why_not_activate(bundle)
    assert "pixel_mm" in reason
    with pytest.raises(InputError, match="not a sound"):
        LiverModel.of(replace(bundle, arrays=bundle.arrays | {"member0.columns": np.array([500])}))
