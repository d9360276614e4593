"""`coread score`"""

from pathlib import Path
from typing import Annotated

import typer

from node.analysis.model_store import ModelStore
from node.cli.learning import training as shared
from node.cli.options import Config, DataDir
from node.config import load_settings
from pipelines.errors import InputError
from pipelines.learning.bundle import load_bundle
from pipelines.registry import load_pipeline
from pipelines.tables import write_table

app = typer.Typer(add_completion=False)


@app.command(cls=shared.WithPipelineOptions)
def score(
    ctx: typer.Context,
    pipeline: shared.PipelineName,
    table: shared.Data,
    out: Annotated[Path, typer.Option(help="The CSV to write: each row's id and score.")],
    model: Annotated[
        Path | None, typer.Option(help="A bundle (default: the active one, else the shipped one).")
    ] = None,
    site: shared.Site = None,
    id_column: shared.Id = None,
    tiles: shared.Tiles = None,
    cache: shared.Cache = None,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Score the rows of a table with a model."""
    if out.resolve() == table.resolve():
        raise InputError("--out would overwrite the table to score")
    settings = load_settings(config, data_dir=data_dir)
    trainer = shared.trainer_of(pipeline, settings)
    bundle = (
        load_bundle(model, pipeline=pipeline)
        if model
        else ModelStore(settings.models_dir).active(pipeline)
        or load_pipeline(pipeline).shipped_model()
    )
    if bundle is None:
        raise InputError(f"No {pipeline} model is active; name one with --model")
    with shared.running_task(
        ctx, trainer, settings, data=table, tiles=tiles, cache=cache, site=site, id=id_column
    ) as task:
        scores = trainer.score(task, bundle)
    rows = zip(scores.ids, *scores.columns.values(), strict=True)
    write_table(out, [scores.id_column, *scores.columns], rows)
    print(
        f"Wrote {len(scores.ids)} rows to {out} with {bundle.card.name}. {bundle.card.sentence()}"
    )
