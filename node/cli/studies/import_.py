"""`coread import`."""

import sys
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from pipelines.importing import Identity, load_importer

app = typer.Typer(add_completion=False)

_DATES = ["%Y-%m-%d", "%Y%m%d"]


@app.command()
def import_(
    importer: Annotated[str, typer.Argument(help="The kind of export, such as skin.")],
    paths: Annotated[list[Path], typer.Argument(help="The export's folder, or its files.")],
    out: Annotated[Path, typer.Option(help="Gets a folder of DICOM files for each study.")],
    tiles: Annotated[
        Path | None, typer.Option(help="A folder of pictures that lies apart from the export.")
    ] = None,
    patient_id: Annotated[str, typer.Option(help="As the PACS knows the patient.")] = "",
    patient_name: Annotated[str, typer.Option(help="As Family^Given.")] = "",
    birth_date: Annotated[datetime | None, typer.Option(formats=_DATES)] = None,
    sex: Annotated[str, typer.Option(help="M, F or O.")] = "",
    date: Annotated[datetime | None, typer.Option(formats=_DATES, help="Of the study.")] = None,
    accession: Annotated[str, typer.Option(help="The study's accession number.")] = "",
) -> None:
    """Turn a vendor's export into DICOM studies that `coread send` and `analyze` take."""
    identity = Identity(
        patient_id=patient_id.strip(),
        patient_name=patient_name.strip(),
        birth_date=birth_date.date() if birth_date else None,
        sex={"MALE": "M", "FEMALE": "F"}.get(sex.upper(), sex.upper()),
        study_date=date.date() if date else None,
        accession_number=accession.strip(),
    )
    studies = load_importer(importer)([*paths, *([tiles] if tiles else [])], out, identity)
    for study in studies:
        print(f"Wrote {study.folder}: {study.contents}")
    for note in dict.fromkeys(note for study in studies for note in study.notes):
        print(note, file=sys.stderr)
