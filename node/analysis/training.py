"""Training, evaluating and scoring: what the commands and the Python API both run."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from node.analysis.model_store import SHIPPED, ModelStore
from node.config import Settings
from pipelines.errors import InputError
from pipelines.learning.bundle import Bundle, load_bundle
from pipelines.learning.frame import CohortTrainer
from pipelines.learning.report import metrics_json
from pipelines.learning.trainer import Assessment, Scores, Task, Trainer
from pipelines.registry import load_pipeline
from pipelines.tables import write_table

MAX_SEED = 10**6
EVALUATION_FILES = ("report.html", "metrics.json", "predictions.csv", "left_out.csv")


def trainer_of(pipeline: str, settings: Settings) -> Trainer[Any]:
    """Make a pipeline's trainer with the site's settings."""
    return load_pipeline(pipeline).trainer(settings.for_pipeline(pipeline))


def flag_of(option: object) -> str:
    """An option's name on the command line."""
    return f"--{option}".replace("_", "-")


def task_of(
    trainer: Trainer[Any],
    settings: Settings,
    options: Mapping[str, Any],
    *,
    cache: Path | None,
    **fields: Any,
) -> Task[Any]:
    """Check the pipeline's own `options`, and make the task. `fields` are those of `Task`."""
    try:
        checked = trainer.options_type.model_validate(options)
    except ValidationError as error:
        faults = (
            f"{flag_of(fault['loc'][0])}: {fault['msg']}" if fault["loc"] else fault["msg"]
            for fault in error.errors()
        )
        raise InputError("; ".join(faults)) from None
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    cache = cache or caches / "coread" / "features"
    if settings.series_kinds:  # the same files then give other features
        cache /= hashlib.sha256(repr(settings.series_kinds).encode()).hexdigest()[:16]
    task = Task(options=checked, cache=cache, series_kinds=settings.series_kinds, **fields)
    if task.save_features:
        require_apart(task.save_features, task.data, "--save-features")
        if not isinstance(trainer, CohortTrainer):
            raise InputError("This pipeline's trainer cannot save its features")
    return task


def require_apart(out: Path, data: Path, option: str = "--out") -> None:
    """Refuse to write over the table that is being read."""
    if out.resolve() == data.resolve():
        raise InputError(f"{option} would overwrite DATA, the table to read")


def prepare_bundle_path(out: Path | None, data: Path) -> None:
    """Find out before training, which may take hours, whether the bundle has somewhere to go."""
    if out is None or out.is_dir() or out.resolve() == data.resolve():
        raise InputError("--out must name the bundle's file, such as site.bundle")
    out.parent.mkdir(parents=True, exist_ok=True)


def model_for(pipeline: str, settings: Settings, named: Path | None) -> Bundle:
    """The bundle in a file or named `shipped`; by default the active one, else the shipped one."""
    if named and (named != Path(SHIPPED) or named.exists()):
        return load_bundle(named, pipeline=pipeline)
    active = None if named else ModelStore(settings.models_dir).active(pipeline)
    if bundle := active or load_pipeline(pipeline).shipped_model():
        return bundle
    raise InputError(
        f"No {pipeline} model is {'shipped' if named else 'active'}; name one with --model"
    )


def run_evaluation(
    trainer: Trainer[Any], task: Task[Any], model: Bundle | None, out: Path | None
) -> Assessment:
    """Cross-validate, or validate a frozen model, and write `EVALUATION_FILES` into `out`."""
    if out:
        for name in EVALUATION_FILES:
            require_apart(out / name, task.data)
        out.mkdir(parents=True, exist_ok=True)
    if model is None:
        assessment = trainer.evaluate(task)
    elif isinstance(trainer, CohortTrainer):
        assessment = trainer.evaluate(task, model)
    else:
        raise InputError("This pipeline's trainer cannot validate a frozen model")
    if out:
        report, metrics, predictions, left_out = (out / name for name in EVALUATION_FILES)
        report.write_text(assessment.report.html(), encoding="utf-8")
        metrics.write_text(metrics_text(assessment))
        columns = assessment.predictions
        write_table(predictions, list(columns), zip(*columns.values(), strict=True))
        reasons = ((case.line, case.reason) for case in assessment.left_out)
        write_table(left_out, ("line", "reason"), reasons)
    return assessment


def metrics_text(assessment: Assessment) -> str:
    """The content of `metrics.json`."""
    return metrics_json({**assessment.metrics, "phantom": assessment.report.phantom})


def write_scores(scores: Scores, out: Path) -> None:
    """Write the table of `coread score`."""
    rows = zip(scores.ids, *scores.columns.values(), strict=True)
    write_table(out, [scores.id_column, *scores.columns], rows)
