import json
from dataclasses import replace

import numpy as np
import pytest
from onnx import TensorProto, helper

from pipelines.cno.ensemble.features import Features, load_network
from pipelines.cno.ensemble.model import CLASSES, predict
from pipelines.cno.pipeline import Cno, CnoSettings
from pipelines.cno.training.evaluation import fleiss_kappa
from pipelines.cno.training.fitting import LabelledPair, fit
from pipelines.cno.training.options import CnoOptions
from pipelines.errors import InputError
from pipelines.imaging.classify.overrides import KindOverride
from pipelines.imaging.study import Kind
from pipelines.learning.bundle import load_bundle, save_bundle
from pipelines.learning.report import metrics_json
from pipelines.learning.trainer import Task
from pipelines.tables import read_table, write_table
from tests.support.cno import A, knee, run, write_scans
from tests.support.learning import anonymised

TRAINER = Cno().trainer(CnoSettings())
BIG = replace(A, volume_ml=8.0, ratio=3.5)
OEDEMA = {"improved": ([BIG], []), "stable": ([], []), "worse": ([], [BIG])}


def examples(count, rng):
    """A lesion adds to a tenth of the features, and each picture has random key points."""

    def picture(ill):
        embedding = rng.normal(0, 0.5, 100) + 4 * ill * (np.arange(100) < 10)
        return Features(embedding, rng.integers(0, 255, (20, 128), dtype=np.uint8))

    states = [(1, 0), (0, 0), (0, 1), (1, 0), (1, 1), (0, 1)]
    return [LabelledPair([tuple(map(picture, states[at % 6]))], at % 3, at) for at in range(count)]


@pytest.mark.parametrize("magnitude", [False, True])
def test_both_heads_learn_a_change_in_the_features(magnitude):
    rng = np.random.default_rng(0)
    model = fit(examples(36, rng), words=5, magnitude=magnitude, seed=0)
    held = examples(30, rng)
    votes, truth = predict(model, [one.pairs[0] for one in held]), np.arange(30) % 3
    judged = np.ones(30, dtype=bool) if magnitude else truth != CLASSES.index("stable")
    assert (votes.classes.argmax(axis=1) == truth)[judged].mean() > 0.9
    np.testing.assert_allclose(votes.classes.sum(axis=1), 1)
    assert votes.improved[truth == 0].min() > votes.improved[truth != 0].max()


def test_fleiss_kappa_of_the_papers_panel():
    # By hand: mean agreement is 26/30, and chance is (18² + 6² + 6²) / 30².
    panel = np.array([list(row) for row in ("SRSSS", "SISSS", "SSSSS", "IIIII", "RRRRR", "SSSSS")])
    assert fleiss_kappa(panel) == pytest.approx((26 / 30 - 0.44) / (1 - 0.44))
    assert np.isnan(fleiss_kappa(np.full((3, 4), "S")))


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    """Six knees, and a network that only pools, in place of the download."""
    folder = tmp_path_factory.mktemp("cohort")
    rows = []
    for child, label in enumerate(CLASSES * 2):
        volumes = (knee(2 * child + at, oedema) for at, oedema in enumerate(OEDEMA[label]))
        write_scans(folder / str(child), *volumes, child=child)
        rows.append([str(child), label.title(), label[0], label if child else "regressed"])
    rows.append(["absent", "stable", "s", "s"])
    write_table(folder / "cases.csv", ["study", "label", "reader 1", "Reader_2"], rows)
    pool = helper.make_node("AveragePool", ["x"], ["y"], kernel_shape=[37, 37], strides=[37, 37])
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 3, side, side])]
        for name, side in (("x", 299), ("y", 8))
    ]
    graph = helper.make_graph([pool], "pool", *ends)
    network = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    (folder / "pool.onnx").write_bytes(network.SerializeToString())
    options = CnoOptions(words=5, folds=2, network=folder / "pool.onnx")
    return Task(data=folder / "cases.csv", options=options, cache=folder / "cache")


def test_the_dry_run_names_what_is_left_out(task):
    left_out = []
    assert TRAINER.check(replace(task, left_out=left_out.append)) == dict.fromkeys(CLASSES, 2)
    assert [(one.line, one.reason) for one in left_out] == [(8, "its folder does not exist")]


def test_the_sites_series_kinds_apply_to_the_prior_column(tmp_path):
    for name, study in zip(
        ("old", "new"), write_scans(tmp_path, knee(0), knee(1), kind=Kind.T1), strict=True
    ):
        (tmp_path / name).mkdir()
        for instance in study.instances:
            instance.path.rename(tmp_path / name / instance.path.name)
    write_table(tmp_path / "cases.csv", ["study", "prior", "label"], [["new", "old", "stable"]])
    kinds = [KindOverride(image_type=".", kind="stir", fat_suppressed=True)]
    task = Task(data=tmp_path / "cases.csv", options=CnoOptions(), series_kinds=kinds)
    assert TRAINER.check(task)["stable"] == 1


def test_evaluate_compares_the_ensembles_the_default_method_and_the_panel(task):
    assessment = TRAINER.evaluate(task)
    metrics = json.loads(metrics_json(assessment.metrics))
    assert metrics["accuracy"] == metrics["methods"]["paper"]["accuracy"]["value"]
    assert metrics["methods"]["default"]["accuracy"]["value"] == 1
    assert metrics["fleiss_kappa"] == pytest.approx((5 / 6 - 50 / 144) / (1 - 50 / 144))
    page = assessment.report.html()
    assert "(phantoms)" in page and "Fleiss" in page and "PHANTOM-CNO" not in page


def test_a_trained_bundle_scores_phantoms_and_never_a_patient(task, tmp_path):
    save_bundle(TRAINER.train(task), tmp_path / "cno.bundle")
    bundle = load_bundle(tmp_path / "cno.bundle")
    first, second = write_scans(tmp_path, knee(20), knee(21, [BIG]))
    findings = run(second, first, model=bundle)
    probabilities = findings.details["probabilities"]
    assert findings.model.provenance == "phantom"
    assert findings.conclusion == max(probabilities, key=probabilities.get)
    assert findings.details["rule_conclusion"] == "worse" and len(findings.regions) == 1
    assert run(second, replace(first, is_phantom=False), model=bundle).model.provenance == "rule"


def test_a_file_that_is_no_network_is_refused(tmp_path):
    (tmp_path / "bad.onnx").write_bytes(b"not a network")
    with pytest.raises(InputError, match="ONNX"):
        load_network(tmp_path / "bad.onnx")


def test_an_anonymisers_one_id_gives_way_to_the_sheets(task, monkeypatch):
    assert TRAINER.read_cohort(anonymised(task, monkeypatch)).patient_count == 6
    with pytest.raises(InputError, match="same patient id"):
        TRAINER.train(task)


def test_a_frozen_ensemble_is_validated_with_its_own_network(task, tmp_path):
    plain = replace(task, options=CnoOptions(), save_features=tmp_path / "features.csv")
    done = TRAINER.evaluate(plain, TRAINER.train(task))
    assert done.metrics["on_training_patients"] and set(done.metrics["calibration"]) == {*CLASSES}
    assert done.metrics["overlap"]["lines_by_content"] == done.predictions["line"] == [*range(2, 8)]
    assert read_table(plain.save_features).matrix(["earlier_0", "later_191"]).shape == (6, 2)
