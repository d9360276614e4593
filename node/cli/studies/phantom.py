"""`coread phantom`."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(add_completion=False)


@app.command()
def phantom(
    pipeline: Annotated[str, typer.Argument(help="The pipeline that the studies are for.")],
    out: Annotated[Path, typer.Option(help="The folder for the cases, truth.json and cases.csv.")],
    seed: Annotated[int, typer.Option(min=0, help="The first case's seed; the rest count on.")] = 0,
    count: Annotated[int, typer.Option(min=1, max=100_000, help="How many patients.")] = 1,
) -> None:
    """Write synthetic DICOM studies, their truth, and a sheet that `coread train` reads."""
    from pipelines.phantoms.cohort import write_cohort
    from pipelines.registry import load_pipeline

    write_cohort(load_pipeline(pipeline), out, range(seed, seed + count))
    print(f"Wrote {count} phantom {'case' if count == 1 else 'cases'} to {out}")
