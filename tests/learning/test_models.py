import json
from importlib.resources import files

import pytest

from node.admin.audit import AuditFilter, audit_trail
from node.analysis.model_store import SHIPPED, ModelStore
from pipelines.errors import InputError
from pipelines.learning.bundle import Bundle, save_bundle
from pipelines.learning.card import CitedSource, Performance
from pipelines.learning.trainer import Trainer
from tests.support.learning import coread_here, good_card
from tests.support.parts import new_ledger

LIVER = files("pipelines.liver") / "phantom_ensemble.bundle"
PREPROCESSING = {"spacing_mm": [2.0, 2.0]}


class Plain(Trainer):
    check = train = evaluate = None

    def preprocessing(self):
        return {"spacing_mm": (2.0, 2.0)}


@pytest.fixture
def store(tmp_path):
    return ModelStore(tmp_path / "data" / "models")


@pytest.fixture
def install(store, tmp_path):
    def install(**changes):
        card = good_card(**{"preprocessing": PREPROCESSING} | changes)
        save_bundle(Bundle(card), path := tmp_path / "new.bundle")
        return store.install(path).id

    return install


def test_another_process_sees_each_activation_and_roll_back(store, install):
    service = ModelStore(store.root)
    assert service.active("alt") is None and not store.root.exists()
    first, second = install(name="first"), install(name="second")
    assert install(name="first") == first and service.active("alt") is None

    store.activate("alt", "first", Plain())
    store.activate("alt", second, Plain())
    assert service.active("alt").card.name == "second"
    assert service.active("alt") is service.active("alt")
    listed = {model.id: model.active for model in store.installed("alt")}
    assert listed == {SHIPPED: False, first: False, second: True}

    assert store.roll_back("alt", Plain()) == first
    assert service.active("alt").card.name == "first"
    assert store.roll_back("alt", Plain()) == SHIPPED and service.active("alt") is None
    with pytest.raises(InputError, match="has been activated"):
        store.roll_back("alt")


def at_chance(interval):
    return {"performance": [Performance(metric="AUC", value=0.62, interval=interval, chance=0.5)]}


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"preprocessing": {"spacing_mm": [1.0, 1.0]}}, "preprocessing differs .* spacing_mm"),
        ({"class_counts": {"ALT": 9, "lipoma": 80}}, "9 cases of ALT"),
        ({"class_counts": {"ALT": 90}}, "fewer than two classes"),
        (at_chance((0.49, 0.75)), "no better than chance"),
        ({"performance": []}, "no held-out performance"),
        ({"provenance": "rule"}, "cite no source"),
    ],
)
def test_activation_refuses_an_unfit_model(store, install, changes, reason):
    with pytest.raises(InputError, match=reason):
        store.activate("alt", install(**changes), Plain())
    assert store.active("alt") is None


def test_a_rule_needs_sources_but_no_cohort(store, install):
    source = CitedSource(what="A threshold", citation="A paper")
    rule = install(provenance="rule", class_counts={}, performance=[], sources=[source])
    assert store.activate("alt", rule, Plain()) == rule


def test_names_must_be_clear_and_are_never_paths(store, install):
    install(), install(cases=61)
    with pytest.raises(InputError, match="More than one model is named 'good'"):
        store.activate("alt", "good", Plain())
    with pytest.raises(InputError, match="No model is named"):
        store.activate("alt", "../alt/good", Plain())
    with pytest.raises(InputError, match="No pipeline is named"):
        store.active("../alt")


def test_the_commands_list_and_refuse(store, install, capsys):
    model_id, where = install(), ("--data-dir", store.root.parent)
    assert "preprocessing differs" in coread_here("models", "activate", "good", *where)
    assert "one pipeline and one model" in coread_here("models", "activate", "shipped", *where)
    assert coread_here("models", "list", "alt", "--json", *where) is None
    listed = json.loads(capsys.readouterr().out)
    assert [(one["id"], one["active"]) for one in listed] == [(SHIPPED, True), (model_id, False)]


def test_the_commands_enter_the_audit_trail_once_there_is_a_ledger(store, tmp_path, monkeypatch):
    monkeypatch.setenv("SUDO_USER", "ann")
    where = ("--data-dir", store.root.parent)
    assert coread_here("models", "install", LIVER, *where) is None
    assert [path.name for path in store.root.parent.iterdir()] == ["models"]

    ledger, model_id = new_ledger(tmp_path), store.installed("liver")[-1].id
    assert "has been activated" in coread_here("models", "rollback", "liver", *where)
    assert coread_here("models", "install", LIVER, "--activate", *where) is None
    assert coread_here("models", "activate", "liver", "shipped", *where) is None
    assert coread_here("models", "rollback", "liver", *where) is None
    with ledger.read() as tx:
        lines = audit_trail(tx, AuditFilter())
    assert [(line.actor, line.action, line.detail) for line in reversed(lines)] == [
        ("shell:ann", "model installed", f"{model_id} for liver"),
        ("shell:ann", "model activated", f"liver now uses {model_id}"),
        ("shell:ann", "model activated", "liver now uses shipped"),
        ("shell:ann", "model rolled back", f"liver now uses {model_id}"),
    ]


def test_a_ledger_that_cannot_be_opened_prevents_the_change(store):
    model_id, data_dir = store.install(LIVER).id, store.root.parent
    (data_dir / "ledger.sqlite").write_text("This is no database. " * 10)
    assert "cannot be opened" in coread_here("models", "activate", model_id, "--data-dir", data_dir)
    assert store.active("liver") is None
