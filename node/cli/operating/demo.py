"""`coread demo`."""

import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from pipelines.errors import InputError

app = typer.Typer(add_completion=False)


@app.command()
def demo(
    out: Annotated[
        Path | None, typer.Option(help="An empty folder to work in (default: a temporary one).")
    ] = None,
    pipeline: Annotated[
        list[str] | None, typer.Option(help="Show only this pipeline. May be repeated.")
    ] = None,
    stay: Annotated[
        bool, typer.Option("--stay", help="Keep the service and its monitor up until Ctrl-C.")
    ] = False,
) -> None:
    """Start the service and a stand-in PACS, and push a phantom study for each pipeline."""
    from node.demo.run import running_demo
    from pipelines.registry import load_pipeline, pipeline_names

    names = [load_pipeline(name).name for name in dict.fromkeys(pipeline or pipeline_names())]
    folder = out or Path(tempfile.mkdtemp(prefix="coread-demo-"))
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise InputError(f"{folder} is not empty")
    print("Starting coread. The first run compiles its kernels, which takes a minute or two.")
    succeeded = True
    with running_demo(folder) as running:
        for name in names:
            running.push(name)
            print(f"Sent a phantom study to {running.settings.ae_title_of(name)}", flush=True)
        for outcome in running.outcomes(names):
            succeeded &= outcome.succeeded
            print(f"\n{outcome.pipeline} (phantom): {outcome.summary}")
            print(f"  The PACS received: {', '.join(outcome.received) or 'nothing'}")
            print(f"  Key images: {', '.join(map(str, outcome.pictures))}", flush=True)
        print(f"\nThe DICOM results are in {folder / 'pacs'}")
        if stay:
            print(f"Monitor: http://127.0.0.1:{running.settings.monitor.port}/", flush=True)
            with suppress(KeyboardInterrupt):
                running.service.wait()
    sys.exit(int(not succeeded))
