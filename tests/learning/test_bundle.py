import io
import json
import zipfile

import numpy as np
import pytest

from pipelines.errors import InputError
from pipelines.findings import Provenance
from pipelines.learning import bundle as bundles
from pipelines.learning.bundle import Bundle, load_bundle, save_bundle
from pipelines.learning.card import TrainingPatients, summarise_features
from tests.support.learning import good_card

PATIENTS = [f"MRN-{number:07}" for number in range(60)]


@pytest.fixture
def bundle():
    card = good_card(
        training_patients=TrainingPatients.of(PATIENTS),
        reference=summarise_features(["a", "b"], [[1, np.nan], [3, np.nan]]),
    )
    arrays = {"columns": np.arange(6.0).reshape(2, 3).T, "names": np.array(["a", "bc"])}
    return Bundle(card, arrays, {"net.onnx": b"\0\1"})


@pytest.fixture
def path(bundle, tmp_path):
    save_bundle(bundle, tmp_path / "good.bundle")
    return tmp_path / "good.bundle"


def rewrite(path, name, content):
    with zipfile.ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for member, data in (members | {name: content}).items():
            archive.writestr(member, data)


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def test_a_bundle_comes_back_as_it_was_saved(bundle, path):
    loaded = load_bundle(path, pipeline="alt")
    assert (loaded.card, loaded.files, loaded.digest) == (bundle.card, bundle.files, bundle.digest)
    np.testing.assert_equal(dict(loaded.arrays), bundle.arrays)
    assert list(loaded.card.reference) == ["a"] and loaded.card.reference["a"].mean == 2
    save_bundle(loaded, again := path.with_name("again"))
    assert again.read_bytes() == path.read_bytes()


def test_the_evidence_states_cohort_and_performance(bundle):
    assert bundle.evidence().sentence == (
        "Fitted on 60 locally collected cases (30 ALT, 30 lipoma); "
        "held-out AUC 0.80 (95% CI 0.70 to 0.90)."
    )


def test_training_patients_are_recognised_but_not_named(path):
    card = load_bundle(path).card
    assert all(patient in card.training_patients for patient in PATIENTS)
    assert sum(f"OTHER-{number}" in card.training_patients for number in range(2000)) <= 2
    assert "MRN" not in card.model_dump_json()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("arrays/columns.npy", npy(np.zeros((3, 2))), "changed after it was saved"),
        ("arrays/columns.npy", npy(np.array([{}], dtype=object)), "is damaged"),
        ("arrays/columns.npy", npy(np.zeros(1000))[:200], "is damaged"),
        ("manifest.json", json.dumps({"format": 2}), "has format 2"),
        ("manifest.json", "[]", "is damaged"),
        ("card.json", '{"pipeline": "alt", "name": "../x"}', "faulty card: name"),
    ],
    ids=["edited", "objects", "cut short", "newer", "no manifest", "path as name"],
)
def test_a_faulty_bundle_is_refused(path, name, content, message):
    rewrite(path, name, content)
    with pytest.raises(InputError, match=message):
        load_bundle(path)


def test_the_wrong_file_is_refused(path, monkeypatch):
    with pytest.raises(InputError, match="a model for alt, not for skin"):
        load_bundle(path, pipeline="skin")
    monkeypatch.setattr(bundles, "MAX_BYTES", 100)
    with pytest.raises(InputError, match="too large"):
        load_bundle(path)
    path.write_text("id,label")
    with pytest.raises(InputError, match="not a coread model bundle"):
        load_bundle(path)


def test_a_phantom_model_says_so_and_scores_only_phantoms(bundle):
    phantom = Bundle(good_card(provenance=Provenance.PHANTOM, basis="Fine."))
    assert "phantoms" in phantom.evidence().sentence
    assert phantom.may_score(is_phantom=True) and not phantom.may_score(is_phantom=False)
    assert bundle.may_score(is_phantom=False)
