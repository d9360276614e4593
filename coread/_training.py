"""`coread.train`, `coread.evaluate` and `coread.score`."""

import json
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import Any, get_origin

import numpy as np

from coread._shared import StrPath, optional_path, settings_of
from node.analysis import training
from node.config import Settings
from pipelines.errors import InputError
from pipelines.learning.bundle import Bundle, save_bundle
from pipelines.learning.trainer import Task, Trainer, Unusable
from pipelines.wording import counted

_MAX_REASONS_SHOWN = 10


@dataclass(frozen=True, eq=False)
class Evaluation:
    """What `coread evaluate` writes. A notebook shows the report."""

    metrics: dict[str, Any] = field(repr=False)
    """The content of `metrics.json`."""
    predictions: dict[str, list[Any]] = field(repr=False)
    """The columns of `predictions.csv`."""
    left_out: list[Unusable] = field(repr=False)
    """Each has a `line` in the sheet and a `reason`."""
    html: str = field(repr=False)

    def _repr_html_(self) -> str:
        return f'<iframe sandbox srcdoc="{escape(self.html)}" width="100%" height="700"></iframe>'


def train(
    pipeline: str,
    data: StrPath,
    *,
    out: StrPath | None = None,
    config: StrPath | None = None,
    **options: Any,
) -> Bundle:
    """Fit a model on the cases of a sheet or table, and write it to `out` if that is given.

    `options` are those of `coread train`, such as `label="diagnosis"` or `burn_in=100`. The model's
    `card` says what it rests on. Left-out cases give a warning, as does a model that the service
    would not activate.
    """
    trainer, task, left_out = _prepare(pipeline, settings_of(config), data, options)
    if out is not None:
        training.prepare_bundle_path(Path(out), task.data)
    try:
        bundle = trainer.train(task)
    finally:
        _warn_of(left_out)
    if out is not None:
        save_bundle(bundle, Path(out))
    if reasons := trainer.why_not_activate(bundle):
        warnings.warn(f"The service will not activate it: {'; '.join(reasons)}.", stacklevel=2)
    return bundle


def evaluate(
    pipeline: str,
    data: StrPath,
    *,
    model: Bundle | StrPath | None = None,
    out: StrPath | None = None,
    config: StrPath | None = None,
    **options: Any,
) -> Evaluation:
    """Cross-validate on the cases, or validate the frozen `model` on them.

    `out` is a folder for the files of `coread evaluate`, whose `options` it takes. Left-out cases
    and overlap with the model's training patients give warnings.
    """
    settings = settings_of(config)
    trainer, task, left_out = _prepare(pipeline, settings, data, options)
    bundle = None if model is None else _bundle(pipeline, settings, model)
    try:
        done = training.run_evaluation(trainer, task, bundle, optional_path(out))
    finally:
        _warn_of(left_out)
    for warning in done.report.warnings:
        warnings.warn(warning, stacklevel=2)
    metrics = json.loads(training.metrics_text(done))
    return Evaluation(metrics, _plain(done.predictions), list(done.left_out), done.report.html())


def score(
    pipeline: str,
    data: StrPath,
    *,
    model: Bundle | StrPath | None = None,
    out: StrPath | None = None,
    config: StrPath | None = None,
    data_dir: StrPath | None = None,
    **options: Any,
) -> dict[str, list[Any]]:
    """Score each row, and return the columns that `coread score` writes, as it does to `out`.

    Without `model` it uses the active one, or else the shipped one.
    """
    settings = settings_of(config, data_dir)
    trainer, task, left_out = _prepare(pipeline, settings, data, options)
    if out is not None:
        training.require_apart(Path(out), task.data)
    try:
        scores = trainer.score(task, _bundle(pipeline, settings, model))
    finally:
        _warn_of(left_out)
    if out is not None:
        training.write_scores(scores, Path(out))
    return _plain({scores.id_column: scores.ids, **scores.columns})


def _prepare(
    pipeline: str, settings: Settings, data: StrPath, options: dict[str, Any]
) -> tuple[Trainer[Any], Task[Any], list[Unusable]]:
    trainer = training.trainer_of(pipeline, settings)
    shared: dict[str, Any] = {
        **{name: options.pop(name) for name in ("label", "site", "id", "seed") if name in options},
        **{
            key: optional_path(options.pop(key, None))
            for key in ("tiles", "cache", "save_features")
        },
    }
    if shared.get("seed", 0) not in range(training.MAX_SEED + 1):
        raise InputError(f"seed must be a whole number from 0 to {training.MAX_SEED:,}")
    for name, own in trainer.options_type.model_fields.items():
        if get_origin(own.annotation) is tuple and np.isscalar(options.get(name)):
            options[name] = (options[name],)
    return trainer, *training.task_of(
        trainer, settings, options, data=Path(data), **shared
    ).recording()


def _bundle(pipeline: str, settings: Settings, model: Bundle | StrPath | None) -> Bundle:
    if not isinstance(model, Bundle):
        return training.model_for(pipeline, settings, optional_path(model))
    model.require_pipeline(pipeline)
    return model


def _warn_of(left_out: Sequence[Unusable]) -> None:
    if left_out:
        reasons = [f"line {case.line}: {case.reason}" for case in left_out[:_MAX_REASONS_SHOWN]]
        more = "; …" * (len(left_out) > _MAX_REASONS_SHOWN)
        message = f"Left out {counted(len(left_out), 'case')}: {'; '.join(reasons)}{more}"
        warnings.warn(message, stacklevel=3)


def _plain(columns: Mapping[str, Any]) -> dict[str, list[Any]]:
    """Python's own values, with None for a missing one."""

    def plain(value: Any) -> Any:
        value = value.item() if isinstance(value, np.generic) else value
        return None if value != value else value

    return {name: list(map(plain, column)) for name, column in columns.items()}
