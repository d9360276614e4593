import json
from dataclasses import replace

import numpy as np
import pytest
from sklearn.neighbors import KernelDensity
from typer.testing import CliRunner

from node.cli.learning import evaluate
from pipelines.errors import InputError
from pipelines.habitat.anatomy import draw_anatomy
from pipelines.habitat.habitats import LABELS, TISSUES
from pipelines.habitat.model import shipped_model
from pipelines.habitat.phantom import training_regions
from pipelines.habitat.settings import HabitatSettings
from pipelines.habitat.training import fitting
from pipelines.habitat.training.cohort import read_cohort
from pipelines.habitat.training.evaluation import Regions, region_cycles
from pipelines.habitat.training.options import HabitatOptions
from pipelines.habitat.training.trainer import HabitatTrainer
from pipelines.learning.bundle import load_bundle, save_bundle
from pipelines.learning.trainer import Task
from pipelines.phantoms.annotations import write_rtstruct, write_seg
from pipelines.tables import read_table, write_table
from testbed.habitats import Case
from tests.support.habitats import COARSE, findings
from tests.support.learning import anonymised

SETTINGS = HabitatSettings()
TRAINER = HabitatTrainer(SETTINGS)


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    """Five patients: the first drawn as a SEG, and the last with two strips of necrosis."""
    root = tmp_path_factory.mktemp("cohort")
    for seed in range(60, 65):
        case = Case(
            root / str(seed), draw_anatomy(seed), COARSE, patient=f"PATIENT-{seed}", seed=seed
        )
        t2 = case.study.stacks[0]
        regions = training_regions(case.anatomy, t2.grid)
        if seed == 64:
            regions["necrotic"].voxels[:, :, 2:4] = False
        (write_seg if seed == 60 else write_rtstruct)(case.folder / "regions.dcm", t2, regions)
    write_table(root / "cases.csv", ["study"], ([seed] for seed in range(60, 65)))
    return Task(data=root / "cases.csv", options=HabitatOptions(), cache=root / "cache")


def test_a_trained_model_maps_another_phantom_and_no_patient(task, first, tmp_path):
    save_bundle(TRAINER.train(task), tmp_path / "site.bundle")
    bundle = load_bundle(tmp_path / "site.bundle")
    assert bundle.card.class_counts == dict.fromkeys(TISSUES, 5) | {"necrotic": 6}
    assert (bundle.card.provenance, bundle.card.patients) == ("phantom", 5)
    assert "PATIENT-60" in bundle.card.training_patients
    assert TRAINER.why_not_activate(bundle) == []
    found = findings(first.study, model=bundle)
    assert found.regions[2].description == "necrotic, cystic or myxoid"
    assert "myxoid" in found.regions[2].finding.meaning
    volumes = {region.label: region.mask.volume_ml for region in found.regions}
    assert volumes == pytest.approx(first.anatomy.volumes_ml(), abs=10)
    patient = replace(first.study, is_phantom=False)
    assert findings(patient, model=bundle).model.provenance == "rule"


def test_unusable_cases_are_named_and_too_few_refused(task, first):
    sheet, left_out = task.data.with_name("few.csv"), []
    write_table(sheet, ["study"], [[60], [first.folder], ["absent"]])
    few = replace(task, data=sheet, left_out=left_out.append)
    assert TRAINER.check(few) == dict.fromkeys(TISSUES, 1)
    assert [one.line for one in left_out] == [3, 4]
    assert "no region labelled" in left_out[0].reason
    with pytest.raises(InputError, match="at least two patients"):
        TRAINER.train(few)


def test_splits_hold_out_what_they_say(task):
    regions = Regions.of(read_cohort(task, SETTINGS), voxels=10, seed=0)
    cycles, possible = region_cycles(regions, 10_000, 0)
    assert len({tuple(held[:4]) for _, held in cycles}) == possible == 5 * 5 * 6 * 5
    for fit, held in cycles[:20]:
        assert regions.classes[held].tolist() == [0, 1, 2, 3, 4]
        assert not set(fit) & set(held)
    for fit, held in regions.patient_folds(np.arange(len(regions.classes)), 3, 0):
        assert not set(regions.patients[fit]) & set(regions.patients[held])


def test_our_kernel_density_calls_as_scikit_learns():
    random = np.random.default_rng(0)
    features, classes, unseen = (
        random.random((90, 3)),
        random.integers(3, size=90),
        random.random((50, 3)),
    )
    ours = fitting.KernelDensity(0.1)
    ours.fit(features, classes)
    theirs = [
        KernelDensity(bandwidth=0.1).fit(features[classes == c]).score_samples(unseen)
        for c in range(3)
    ]
    assert (ours.predict(unseen) == np.argmax(theirs, axis=0)).all()


def test_evaluate_compares_the_eight_classifiers_both_ways(task, tmp_path, monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    quick = ["--folds", "2", "--cycles", "1", "--voxels", "6", "--cache", str(task.cache)]
    done = CliRunner().invoke(
        evaluate.app, ["habitat", str(task.data), "--out", str(tmp_path), *quick]
    )
    assert done.exit_code == 0, done.output
    metrics, html = json.loads((tmp_path / "metrics.json").read_text()), tmp_path / "report.html"
    assert metrics["phantom"]
    assert metrics["accuracy"] > 0.5
    for scheme in ("by_patient", "by_region"):
        assert {"lr", "svm", "rf", "knn", "kde", "kde_opt", "nb", "nn"} < set(metrics[scheme])
        for row in metrics[scheme].values():
            assert tuple(row["class_accuracy"]) == LABELS
            assert min(row["fit_ms"], row["predict_ms"]) > 0
    sweep = metrics["by_region"]["kde_opt"]["sweep"]
    assert (sweep["values"][0], sweep["values"][-1]) == (0.01, 10)
    assert "measured on phantoms" in html.read_text()
    assert "PATIENT-" not in html.read_text()


def test_an_anonymisers_one_id_gives_way_to_the_sheets(task, monkeypatch):
    assert TRAINER.read_cohort(anonymised(task, monkeypatch)).patient_count == 5
    with pytest.raises(InputError, match="same patient id"):
        TRAINER.train(task)


def test_a_frozen_model_is_validated_on_regions_and_their_voxels_are_saved(task, tmp_path):
    saving = replace(task, save_features=tmp_path / "voxels.csv")
    done = TRAINER.evaluate(saving, shipped_model())
    assert done.metrics["voxel_accuracy"].value > 0.7 and not done.metrics["overlap"]["can_tell"]
    assert set(done.metrics["calibration"]) == set(TISSUES) and len(done.predictions["part"]) == 21
    voxels = read_table(saving.save_features)
    is_fat = np.array(voxels.text("label")) == "fat"
    assert np.median(voxels.numbers("fat_fraction")[is_fat]) > 0.6
    overlap = TRAINER.evaluate(task, TRAINER.train(task)).metrics["overlap"]
    assert overlap["lines_by_id"] == overlap["lines_by_content"] == [2, 3, 4, 5, 6]
