"""`coread analyze`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from node.cli.options import Config, DataDir
from node.work.threads import use_one_thread
from pipelines.errors import InputError

app = typer.Typer(add_completion=False)


@app.command()
def analyze(
    paths: Annotated[list[Path], typer.Argument(help="DICOM files or folders.")],
    out: Annotated[Path, typer.Option(help="The folder for the results and findings.json.")],
    pipeline: Annotated[
        str | None, typer.Option(help="Ask for this pipeline, and run no other.")
    ] = None,
    model: Annotated[
        Path | None, typer.Option(help="A bundle to use in place of the active one.")
    ] = None,
    messages: Annotated[
        bool, typer.Option("--messages", help="Also write each result as HL7 and FHIR messages.")
    ] = False,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Route and analyse DICOM files as the service would, with no service."""
    use_one_thread()
    from node.analysis.offline import analyse_studies, check_choice, omissions
    from node.analysis.rules import wanted_pipelines, why_unwanted
    from node.config import load_settings
    from pipelines.imaging.reading import read_files
    from pipelines.learning.bundle import load_bundle

    settings = load_settings(config, data_dir=data_dir)
    bundle = load_bundle(model) if model else None
    check_choice(pipeline, bundle)
    reading = read_files(paths, overrides=settings.series_kinds)
    studies, failed = reading.studies, False
    for omission in omissions(reading):
        print(omission, file=sys.stderr)
    if not studies:
        raise InputError("No DICOM study was found")
    for entry in analyse_studies(
        settings,
        studies,
        out,
        pipeline=pipeline,
        model=bundle,
        processes=settings.work.workers,
        messages=messages,
    ):
        print(f"{entry['pipeline']}: {entry['status']}. {entry['reason'] or entry['summary']}")
        failed |= entry["status"] == "failed"
    for study in studies:
        if not pipeline and not wanted_pipelines(settings, study):
            print(why_unwanted(settings, study), "Use --pipeline to ask for one.")
    print(f"Wrote {out / 'findings.json'}")
    sys.exit(int(failed))
