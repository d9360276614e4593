"""`coread models`"""

import json
from pathlib import Path
from typing import Annotated

import typer

from node.analysis.model_store import SHIPPED, InstalledModel, ModelStore
from node.analysis.training import trainer_of
from node.cli.auditing import open_trail
from node.cli.options import Config, DataDir
from node.config import Settings, load_settings
from pipelines.errors import InputError
from pipelines.findings import Provenance
from pipelines.registry import pipeline_names

app = typer.Typer(add_completion=False, no_args_is_help=True, help="The installed model bundles.")

_BULKY = {"reference", "training_patients"}


@app.command("list")
def list_models(
    pipeline: Annotated[str | None, typer.Argument(help="Only this pipeline's.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the cards as JSON.")] = False,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Show the shipped and installed models; * marks those in use."""
    store = ModelStore(load_settings(config, data_dir=data_dir).models_dir)
    names = [pipeline] if pipeline else pipeline_names()
    models = [model for name in names for model in store.installed(name)]
    if as_json:
        cards = [
            {"id": one.id, "active": one.active, **one.card.model_dump(mode="json", exclude=_BULKY)}
            for one in models
        ]
        print(json.dumps(cards, indent=2))
        return
    for one in models:
        card, mark = one.card, "*" if one.active else " "
        print(f"{mark} {card.pipeline}  {one.id}  ({card.name} {card.version}, {card.provenance})")
        print(f"    {card.sentence()}")


@app.command()
def install(
    bundle: Annotated[Path, typer.Argument(help="A file that coread train wrote.")],
    activate: Annotated[bool, typer.Option("--activate", help="Activate it too.")] = False,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Copy a bundle into the service's data folder."""
    settings = load_settings(config, data_dir=data_dir)
    note = open_trail(settings)
    model = ModelStore(settings.models_dir).install(bundle)
    note("model installed", f"{model.id} for {model.card.pipeline}")
    print(f"Installed {model.id} in {settings.models_dir}.")
    if activate:
        _activate(settings, model)
    elif not model.active:
        print(f"To use it: coread models activate {model.card.pipeline} {model.id}")


@app.command()
def activate(
    words: Annotated[
        list[str],
        typer.Argument(metavar="[PIPELINE] MODEL", help="A model's id or name, or 'shipped'."),
    ],
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Use an installed model from the next job on, with no restart."""
    settings = load_settings(config, data_dir=data_dir)
    *pipelines, name = words
    if len(pipelines) > 1 or (name == SHIPPED and not pipelines):
        raise InputError("Name one pipeline and one model: coread models activate alt shipped")
    _activate(settings, ModelStore(settings.models_dir).find(name, *pipelines))


@app.command()
def rollback(pipeline: str, config: Config = None, data_dir: DataDir = None) -> None:
    """Return a pipeline to the model that was active before."""
    settings = load_settings(config, data_dir=data_dir)
    note = open_trail(settings)
    model_id = ModelStore(settings.models_dir).roll_back(pipeline, trainer_of(pipeline, settings))
    note("model rolled back", f"{pipeline} now uses {model_id}")
    print(f"{pipeline} now uses {model_id}.")


def _activate(settings: Settings, model: InstalledModel) -> None:
    pipeline, note = model.card.pipeline, open_trail(settings)
    ModelStore(settings.models_dir).activate(pipeline, model.id, trainer_of(pipeline, settings))
    note("model activated", f"{pipeline} now uses {model.id}")
    print(f"{pipeline} now uses {model.id}.")
    if model.card.provenance is Provenance.PHANTOM:
        print("It is a phantom model: it scores only phantoms, never a patient.")
