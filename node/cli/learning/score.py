"""`coread score`"""

from pathlib import Path
from typing import Annotated

import typer

from node.analysis.training import model_for, require_apart, trainer_of, write_scores
from node.cli.learning import training as shared
from node.cli.options import Config, DataDir
from node.config import load_settings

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
    save_features: shared.SaveFeatures = None,
    cache: shared.Cache = None,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Score the rows of a table with a model."""
    require_apart(out, table)
    settings = load_settings(config, data_dir=data_dir)
    trainer, bundle = trainer_of(pipeline, settings), model_for(pipeline, settings, model)
    given = {"site": site, "id": id_column, "save_features": save_features}
    with shared.running_task(
        ctx, trainer, settings, data=table, tiles=tiles, cache=cache, **given
    ) as task:
        scores = trainer.score(task, bundle)
    write_scores(scores, out)
    print(
        f"Wrote {len(scores.ids)} rows to {out} with {bundle.card.name}. {bundle.card.sentence()}"
    )
