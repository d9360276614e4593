"""`coread evaluate`"""

from pathlib import Path
from typing import Annotated

import typer

from node.cli.learning import training as shared
from node.cli.options import Config
from node.config import load_settings
from pipelines.learning.report import metrics_json

app = typer.Typer(add_completion=False)


@app.command(cls=shared.WithPipelineOptions)
def evaluate(
    ctx: typer.Context,
    pipeline: shared.PipelineName,
    data: shared.Data,
    out: Annotated[Path, typer.Option(help="The folder for report.html and metrics.json.")],
    label: shared.Label = None,
    site: shared.Site = None,
    id_column: shared.Id = None,
    tiles: shared.Tiles = None,
    seed: shared.Seed = 0,
    cache: shared.Cache = None,
    config: Config = None,
) -> None:
    """Cross-validate a pipeline's model and write a report."""
    settings = load_settings(config)
    trainer = shared.trainer_of(pipeline, settings)
    out.mkdir(parents=True, exist_ok=True)
    columns = {"label": label, "site": site, "id": id_column}
    with shared.running_task(
        ctx, trainer, settings, data=data, tiles=tiles, seed=seed, cache=cache, **columns
    ) as task:
        assessment = trainer.evaluate(task)
    metrics, report = assessment.metrics, assessment.report
    (out / "metrics.json").write_text(metrics_json({**metrics, "phantom": report.phantom}))
    (out / "report.html").write_text(report.html(), encoding="utf-8")
    figures = [
        f"{name} {metrics[key]:.3f}"
        for key, name in (("auc", "AUC"), ("accuracy", "accuracy"))
        if isinstance(metrics.get(key), float)
    ]
    where = " on phantoms" if report.phantom else ""
    print(f"Held-out {', '.join(figures)}{where}. Wrote {out / 'report.html'} and metrics.json.")
