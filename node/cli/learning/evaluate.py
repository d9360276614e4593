"""`coread evaluate`"""

import math
from pathlib import Path
from typing import Annotated

import typer

from node.analysis.training import EVALUATION_FILES, model_for, run_evaluation, trainer_of
from node.cli.learning import training as shared
from node.cli.options import Config
from node.config import load_settings

app = typer.Typer(add_completion=False)


@app.command(cls=shared.WithPipelineOptions)
def evaluate(
    ctx: typer.Context,
    pipeline: shared.PipelineName,
    data: shared.Data,
    out: Annotated[Path, typer.Option(help="The folder for the report and its tables.")],
    model: Annotated[
        Path | None,
        typer.Option(help="Validate this bundle, or `shipped`, on DATA, and fit nothing."),
    ] = None,
    label: shared.Label = None,
    site: shared.Site = None,
    id_column: shared.Id = None,
    tiles: shared.Tiles = None,
    seed: shared.Seed = 0,
    save_features: shared.SaveFeatures = None,
    cache: shared.Cache = None,
    config: Config = None,
) -> None:
    """Cross-validate a pipeline's model, or validate a frozen one, and write a report."""
    settings = load_settings(config)
    trainer = trainer_of(pipeline, settings)
    bundle = model_for(pipeline, settings, model) if model else None
    given = {"label": label, "site": site, "id": id_column, "save_features": save_features}
    with shared.running_task(
        ctx, trainer, settings, data=data, tiles=tiles, seed=seed, cache=cache, **given
    ) as task:
        assessment = run_evaluation(trainer, task, bundle, out)
    metrics, report = assessment.metrics, assessment.report
    for warning in report.warnings:
        print(warning)
    figures = [
        f"{name} {metrics[key]:.3f}"
        for key, name in (("auc", "AUC"), ("accuracy", "accuracy"))
        if isinstance(metrics.get(key), float) and not math.isnan(metrics[key])
    ]
    which = "Training patients'" if metrics.get("on_training_patients") else "Held-out"
    where = " on phantoms" if report.phantom else ""
    print(f"{which} {', '.join(figures) or 'figures unknown'}{where}.")
    print(f"Wrote {', '.join(EVALUATION_FILES)} in {out}.")
