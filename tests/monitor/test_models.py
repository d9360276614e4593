import io
import zipfile
from dataclasses import asdict
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from pydicom import dcmread
from sklearn.metrics import roc_auc_score
from sqlalchemy import delete, update

from node.analysis.model_store import ModelStore
from node.collect.keys import KEY_NAME, Key
from node.ledger.schema.jobs import FindingsRow, JobRow
from node.ledger.schema.monitor import OutcomeRow, WatchRow
from node.ledger.schema.studies import InstanceRow, StudyRow
from node.ledger.studies.holdings import patient_of
from node.models import drift, outcomes, performance
from node.models import monitoring as watching
from pipelines.alt.phantom import write_phantom
from pipelines.errors import InputError
from pipelines.learning.bundle import Bundle, save_bundle
from pipelines.learning.card import Card, Performance, TrainingPatients, summarise_features
from testbed.cli import coread
from testbed.history import fill_history
from testbed.orthanc import Orthanc
from testbed.service import eventually
from tests.support.monitor import monitoring, stow
from tests.support.parts import new_ledger, rows

FEATURES = [f"feature_{n}" for n in range(30)]


def features(random, cases):
    """Correlated and skewed, as radiomic features are; one is constant and one is 0 or 1."""
    values = np.exp(random.normal(size=(cases, 1)) + random.normal(size=(cases, len(FEATURES))))
    values[:, 0], values[:, 1] = 7, values[:, 1] > 2
    return values


def card_of(random, **fields):
    return Card(
        pipeline="alt",
        name="site",
        provenance="site-data",
        cases=80,
        class_counts={"ALT": 40, "lipoma": 40},
        performance=(Performance(metric="AUC", value=0.93, interval=(0.87, 0.99), chance=0.5),),
        reference=summarise_features(FEATURES, features(random, 80)),
        **fields,
    )


def alt_site(ledger, studies):
    fill_history(ledger, studies, states={"done": 1})
    with ledger.write() as tx:
        tx.execute(update(JobRow).values(pipeline="alt"))
    return rows(ledger, StudyRow)


@pytest.mark.parametrize(
    ("scale", "power", "alerts"), [(1, 1, (0, 2)), (4, 1, (95, 100)), (1, 3, (95, 100))]
)
def test_drift_alerts_on_a_shift_or_a_spread_and_hardly_ever_without(scale, power, alerts):
    count = 0
    for seed in range(100):
        random = np.random.default_rng(seed)
        recent = scale * features(random, 50) ** power
        count += bool(drift.assess(card_of(random), recent[:, None])["alert"])
    assert alerts[0] <= count <= alerts[1]
    assert not drift.assess(card_of(random), 100 * features(random, 19)[:, None])["alert"]


@pytest.mark.parametrize("skill", [3, 0])
def test_real_performance_leaves_out_what_would_flatter_it(tmp_path, skill):
    ledger, random = new_ledger(tmp_path), np.random.default_rng(1)
    studies, key = alt_site(ledger, 66), Key.load(ledger.settings.data_dir / KEY_NAME)
    trained_on = [studies[60].patient_id, key.patient(patient_of(studies[61]), studies[61].uid)]
    bundle = Bundle(card_of(random, training_patients=TrainingPatients.of(trained_on)))
    save_bundle(bundle, tmp_path / "site.bundle")
    store = ModelStore(ledger.settings.models_dir)
    lenient = SimpleNamespace(why_not_activate=lambda _: [])
    store.activate("alt", store.install(tmp_path / "site.bundle").id, lenient)
    truth = np.arange(66) % 2 == 0
    scores = 1 / (1 + np.exp(-skill * (truth - 0.5) - random.normal(size=66)))
    with ledger.write() as tx:
        for at, (study, values) in enumerate(zip(studies, features(random, 66), strict=True)):
            details = {"features": dict(zip(FEATURES, values * (1 if skill else 9), strict=True))}
            lesion = {"measurements": {}, "probabilities": {"alt": scores[at]}, "details": details}
            entry = {
                "regions": [lesion, {"measurements": {}, "probabilities": {}, "details": {}}],
                "conclusion": "alt" if scores[at] > 0.5 else "lipoma",
                "model": asdict(bundle.evidence()) | ({"version": "0"} if at == 62 else {}),
                "phantom": at == 63,
            }
            tx.add(FindingsRow(job_id=study.id, entry=entry))
        tx.get(StudyRow, studies[64].id).patient_id = studies[0].patient_id
    for study, label in zip(
        studies, [*np.where(truth, "alt", "Lipoma")[:65], "other"], strict=True
    ):
        outcomes.enter_outcome(ledger, "ann", study.id, "alt", str(label))
    watching.refresh(ledger, "alt")

    (watch,) = rows(ledger, WatchRow)
    real, called = watch.report["performance"], scores[:60] > 0.5
    figures = {figure["name"]: figure["value"] for figure in real["figures"]}
    assert figures["AUC for ALT"] == pytest.approx(roc_auc_score(truth[:60], scores[:60]))
    assert figures["Accuracy"] == pytest.approx(np.mean(called == truth[:60]))
    assert figures["Sensitivity for ALT"] == pytest.approx(called[truth[:60]].mean())
    assert real["left_out"] == {
        "training patients": 2,
        "not analysed with this model": 1,
        "phantoms": 1,
        "further studies of a counted patient": 1,
        "outcomes that are none of its classes": 1,
    }
    assert bool(real["alert"]) == bool(watch.report["drift"]["alert"]) == (not skill)
    with ledger.write() as tx:
        tx.get(JobRow, studies[1].id).release = "withdrawn"
    watching.refresh(ledger, "alt")
    after = rows(ledger, WatchRow)[0].report["performance"]
    assert (after["cases"], after["left_out"]["withdrawn results"]) == (real["cases"] - 1, 1)
    with ledger.write() as tx:
        tx.get(JobRow, studies[1].id).release = "released"
    watching.refresh(ledger, "alt")
    with monitoring(tmp_path) as monitor:
        web = monitor.with_token()
        assert f"{figures['AUC for ALT']:.2f}" in web.get("/models/alt").text
        assert ("Model alert for alt" in web.get("/").text) == (not skill)
        assert f'kind="drift",pipeline="alt"}} {not skill:.1f}' in web.get("/metrics").text
        assert web.get("/api/models/alt").json()["models"].keys() >= {"shipped"}
        assert web.post("/api/models/alt/roll-back").json()["message"] == "alt now uses shipped."
        eventually(lambda: "Model alert" not in web.get("/").text)


def test_import_matches_rows_to_studies_and_never_guesses(tmp_path):
    ledger = new_ledger(tmp_path)
    first, second, third, fourth = alt_site(ledger, 4)
    with ledger.write() as tx:
        tx.get(StudyRow, fourth.id).patient_id = third.patient_id

    def imported(text):
        return outcomes.import_outcomes(ledger, "ann", "alt", text.encode())

    done = imported(
        "\ufeffPathology, spring\r\n\r\nAccession No;Patient ID;Diagnosis\r\n"
        f"{first.accession_number.lower()};; alt\r\n;{second.patient_id};LIPOMA\r\n"
        f";{third.patient_id};ALT\r\n{fourth.accession_number};{first.patient_id};ALT\r\n"
        f"{third.accession_number};;\r\n"
    )
    assert done.left_out == [
        "Line 6 fits 2 studies; add a column to tell which.",
        "Line 7 fits no one study by its accession number and Patient ID together.",
        "Line 8 has no outcome.",
    ]
    one = first.accession_number
    for text, reason in (
        (f"accession,outcome\n{one},lipoma\n{second.accession_number},lipomma", "line 3"),
        (f"accession,outcome\n{one},lipoma\n{one},ALT", "Lines 2 and 3"),
        ("Patient,outcome\nJane Doe,ALT", "names are not matched"),
        ("name,outcome\nx,ALT", "no column named accession"),
        ("accession,outcome\n" + "x,ALT\n" * 10_001, "over 10,000 rows"),
    ):
        with pytest.raises(InputError, match=reason):
            imported(text)
    stored = {row.study_id: row.label for row in rows(ledger, OutcomeRow)}
    assert stored == {first.id: "ALT", second.id: "lipoma"}
    changed = f'Patient,Accession,Outcome\n"Doe, Jane",{one},lipoma\n'
    assert imported(changed).left_out == ["Line 2 differs from the outcome that ann stored."]
    assert rows(ledger, OutcomeRow, study_id=first.id)[0].label == "ALT"
    assert outcomes.import_outcomes(ledger, "ann", "alt", changed.encode(), replace=True).replaced
    assert imported(f"Patient,Outcome\n{first.patient_id},lipoma\n").stored == 1
    outcomes.enter_outcome(ledger, "ann", first.id, "alt", "")
    assert [row.study_id for row in rows(ledger, OutcomeRow)] == [second.id]


def test_export_is_pseudonymised_input_to_train_even_after_retention(tmp_path):
    with (
        Orthanc(tmp_path / "pacs") as pacs,
        monitoring(tmp_path, archive={"address": pacs.address}) as monitor,
    ):
        web, ledger = monitor.with_token(), monitor.ledger
        assert web.get("/api/models/alt/cases.zip").status_code == 400
        for seed in (1, 2, 3):
            label = write_phantom(tmp_path / str(seed), seed, matrix=48)["label"]
            files = sorted((tmp_path / str(seed)).rglob("*.dcm"))
            assert stow(web, files).status_code == 200
            eventually(partial(rows, ledger, StudyRow, id=seed, instance_count=len(files)))
            web.post("/api/models/alt/outcomes", json={"study": seed, "label": label})
            if seed == 2:
                pacs.store(*files)
        with ledger.write() as tx:
            tx.execute(delete(InstanceRow).where(InstanceRow.study_id > 1))
        content = web.get("/api/models/alt/cases.zip").content
    zipfile.ZipFile(io.BytesIO(content)).extractall(out := tmp_path / "out")
    assert len((out / "left-out.csv").read_text().splitlines()) == 2
    assert not list((ledger.settings.data_dir / "scratch").iterdir())
    for study in rows(ledger, StudyRow):
        for secret in (study.patient_id, study.uid, study.accession_number):
            assert secret.encode() not in content
    assert dcmread(next(out.rglob("*.dcm"))).PatientID in (out / "cases.csv").read_text()
    checked = coread("train", "alt", out / "cases.csv", "--dry-run", "--cache", tmp_path / "cache")
    assert "1 ALT" in checked.stdout
    assert "1 lipoma" in checked.stdout


@pytest.mark.parametrize(
    ("metric", "on_card"), [("AUC", 0.9), ("AUC from tiles", 0.9), ("AUC of volume alone", None)]
)
def test_real_performance_is_held_against_the_same_metric_only(metric, on_card):
    figure = Performance(metric=metric, value=0.9)
    card = card_of(np.random.default_rng(0)).model_copy(update={"performance": (figure,)})
    cases = [performance.ScoredCase(truth, "", {"alt": 0.5}) for truth in ["alt", "lipoma"] * 5]
    (auc,) = performance.assess(card, ["ALT", "lipoma"], cases)["figures"]
    assert auc["on_card"] == on_card
