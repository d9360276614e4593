"""A pipeline's models, with what the site has learnt about the active one."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import func, select

from node.analysis.model_store import SHIPPED, InstalledModel, ModelStore
from node.ledger.database import Ledger, Transaction
from node.ledger.schema.monitor import OutcomeImportRow, OutcomeRow, WatchRow
from pipelines.registry import load_pipeline


@dataclass(frozen=True, kw_only=True)
class ModelStatus:
    """A pipeline's installed models, its outcomes and the report on the active model."""

    pipeline: str
    title: str
    models: list[InstalledModel]
    active_id: str
    previous_id: str | None
    """What a roll-back returns to."""
    outcomes: dict[str, int]
    report: dict[str, Any] | None
    """None until the model monitor has looked at the active model."""

    @property
    def active(self) -> InstalledModel | None:
        return next((model for model in self.models if model.active), None)

    def as_json(self) -> dict[str, Any]:
        bulky = {"reference", "training_patients"}
        cards = {one.id: one.card.model_dump(mode="json", exclude=bulky) for one in self.models}
        return vars(self) | {"models": cards}


def read_model_status(ledger: Ledger, pipeline: str) -> ModelStatus:
    """Read the state of a pipeline's models."""
    store = ModelStore(ledger.settings.models_dir)
    *earlier, active_id = [SHIPPED, *store.history(pipeline)]
    with ledger.read() as tx:
        watch = tx.get(WatchRow, pipeline)
        counts = select(OutcomeRow.label, func.count()).filter_by(pipeline=pipeline)
        rows = tx.execute(counts.group_by(OutcomeRow.label).order_by(OutcomeRow.label))
        outcomes = {row[0]: row[1] for row in rows}
    return ModelStatus(
        pipeline=pipeline,
        title=load_pipeline(pipeline).title,
        models=store.installed(pipeline),
        active_id=active_id,
        previous_id=earlier[-1] if earlier else None,
        outcomes=outcomes,
        report=watch.report if watch and watch.report["model"] == active_id else None,
    )


def last_import(tx: Transaction, pipeline: str) -> OutcomeImportRow | None:
    """Give what came of the last sheet of outcomes for a pipeline."""
    return tx.get(OutcomeImportRow, pipeline)


def switch_model(
    ledger: Ledger, actor: str, pipeline: str, model: str | None, *, back: bool
) -> str:
    """Activate a model or roll `back` to it, and give the id of the one now active.

    A roll-back to None goes to whichever was active before.
    """
    settings = ledger.settings
    store = ModelStore(settings.models_dir)
    trainer = load_pipeline(pipeline).trainer(settings.for_pipeline(pipeline))
    if model and not back:
        action, active = "model activated", store.activate(pipeline, model, trainer)
    else:
        action, active = "model rolled back", store.roll_back(pipeline, trainer, to=model)
    ledger.note(action, f"{pipeline} now uses {active}", actor=actor)
    return active
