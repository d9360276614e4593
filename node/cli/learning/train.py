"""`coread train`"""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from node.analysis.training import prepare_bundle_path, trainer_of
from node.cli.learning import training as shared
from node.cli.options import Config
from node.config import load_settings
from pipelines.learning.bundle import save_bundle

app = typer.Typer(add_completion=False)


@app.command(cls=shared.WithPipelineOptions)
def train(
    ctx: typer.Context,
    pipeline: shared.PipelineName,
    data: shared.Data,
    out: Annotated[Path | None, typer.Option(help="The bundle to write.")] = None,
    label: shared.Label = None,
    site: shared.Site = None,
    id_column: shared.Id = None,
    tiles: shared.Tiles = None,
    seed: shared.Seed = 0,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List the unusable cases, and fit nothing.")
    ] = False,
    save_features: shared.SaveFeatures = None,
    cache: shared.Cache = None,
    config: Config = None,
) -> None:
    """Fit a model bundle on a site's cases."""
    if not dry_run:
        prepare_bundle_path(out, data)
    settings = load_settings(config)
    trainer = trainer_of(pipeline, settings)
    given = {"label": label, "site": site, "id": id_column, "save_features": save_features}
    with shared.running_task(
        ctx, trainer, settings, data=data, tiles=tiles, seed=seed, cache=cache, **given
    ) as task:
        counts = trainer.check(task) if dry_run else {}
        bundle = None if dry_run else trainer.train(task)

    if bundle is None or out is None:
        classes = ", ".join(f"{count} {name}" for name, count in counts.items())
        print(f"{sum(counts.values())} usable cases: {classes}")
        if min(counts.values(), default=0) < trainer.min_cases_per_class:
            print(f"Activation needs {trainer.min_cases_per_class} in each class.")
        return
    save_bundle(bundle, out)
    print(f"Wrote {out}, a {bundle.card.provenance} model. {bundle.card.sentence()}")
    if reasons := trainer.why_not_activate(bundle):
        print(f"The service will not activate it: {'; '.join(reasons)}.")
    else:
        where = ["--config", str(config)] if config else []
        print(f"To use it: coread models install {shlex.join([str(out), '--activate', *where])}")
