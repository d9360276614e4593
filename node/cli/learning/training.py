"""What `train`, `evaluate` and `score` share: their options, progress bars and a pipeline's own
options."""

from collections.abc import Iterator
from contextlib import contextmanager
from inspect import Parameter, Signature
from pathlib import Path
from typing import Annotated, Any, get_origin

import typer
from pydantic.fields import FieldInfo
from typer.core import TyperCommand
from typer.main import get_command

from node.analysis.training import MAX_SEED, flag_of, task_of
from node.config import Settings
from pipelines.learning.trainer import Options, Task, Trainer, Unusable
from pipelines.registry import load_pipeline, pipeline_names
from pipelines.wording import counted

PipelineName = Annotated[
    str, typer.Argument(metavar="PIPELINE", help="With it, --help adds that pipeline's options.")
]
Data = Annotated[
    Path,
    typer.Argument(
        metavar="DATA", help="A CSV of study folders, of Image and Mask files, or of features."
    ),
]
Label = Annotated[str | None, typer.Option(help="The column of labels (default: label or target).")]
Site = Annotated[str | None, typer.Option(help="The column of sites (default: site, if there).")]
Id = Annotated[str | None, typer.Option("--id", help="The column of ids.")]
Tiles = Annotated[Path | None, typer.Option(help="A folder or ZIP of image tiles.")]
Seed = Annotated[
    int, typer.Option(min=0, max=MAX_SEED, help="The same seed gives the same result.")
]
Cache = Annotated[
    Path | None,
    typer.Option(help="Where features are kept between runs (default: ~/.cache/coread/features)."),
]
SaveFeatures = Annotated[Path | None, typer.Option(help="Also write the features to this CSV.")]

_OWN = "pipeline_option_"


class WithPipelineOptions(TyperCommand):
    """Gains an option for each field of the named pipeline's `Options`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if name := next((word for word in args if word in pipeline_names()), None):
            pipeline = load_pipeline(name)
            options_type = pipeline.trainer(pipeline.settings_type()).options_type
            self.params = [*self.params, *_parameters(name, options_type)]
        return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        own = {key: ctx.params.pop(key) for key in list(ctx.params) if key.startswith(_OWN)}
        ctx.obj = {key.removeprefix(_OWN): text for key, text in own.items() if text is not None}
        return super().invoke(ctx)


def _parameters(pipeline: str, options_type: type[Options]) -> list[Any]:
    def parameter(name: str, field: FieldInfo) -> Parameter:
        is_flag, flag, default = field.annotation is bool, flag_of(name), field.default
        shown = ",".join(map(str, default)) if isinstance(default, tuple) else default
        option = typer.Option(
            None,
            f"{flag}/{flag_of(f'no_{name}')}" if is_flag else flag,
            help=(field.description or "") + ("" if shown in (None, "") else f" Default: {shown}."),
            metavar="" if is_flag else "VALUE",
            rich_help_panel=f"Options of {pipeline}",
        )
        kind = bool if is_flag else str
        return Parameter(
            _OWN + name, Parameter.KEYWORD_ONLY, default=option, annotation=kind | None
        )

    # Typer builds options only from a function's signature.
    def template() -> None: ...

    fields = options_type.model_fields.items()
    template.__signature__ = Signature([parameter(*item) for item in fields])  # type: ignore[attr-defined]
    holder = typer.Typer(add_completion=False)
    holder.command()(template)
    return list(get_command(holder).params)


@contextmanager
def running_task(
    ctx: typer.Context,
    trainer: Trainer[Any],
    settings: Settings,
    **fields: Any,
) -> Iterator[Task[Any]]:
    """A task whose progress and left-out cases show on standard error."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress, TaskID

    options = _options(trainer.options_type, ctx.obj)
    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    bars = Progress(*columns, console=console, disable=not console.is_terminal)
    stages: dict[str, TaskID] = {}

    def progress(stage: str, done: int, total: int) -> None:
        if stage not in stages:
            stages[stage] = bars.add_task(stage)
            if not console.is_terminal:
                console.print(f"{stage}: {counted(total, 'step')}")
        bars.update(stages[stage], completed=done, total=total)

    def left_out(case: Unusable) -> None:
        console.print(
            f"Line {case.line} is left out: {case.reason}" + (case.detail and f". {case.detail}")
        )

    with bars:
        yield task_of(trainer, settings, options, progress=progress, left_out=left_out, **fields)


def _options(options_type: type[Options], given: dict[str, Any]) -> dict[str, Any]:
    fields = options_type.model_fields
    return {
        name: [part.strip() for part in text.split(",") if part.strip()]
        if get_origin(fields[name].annotation) is tuple
        else text
        for name, text in given.items()
    }
