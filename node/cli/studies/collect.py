"""`coread collect`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from node.cli.options import Config, DataDir
from pipelines.errors import InputError

app = typer.Typer(add_completion=False)


@app.command()
def collect(
    table: Annotated[Path, typer.Argument(help="A CSV table with a column of accession numbers.")],
    out: Annotated[Path, typer.Option(help="The folder for the studies and cases.csv.")],
    pacs: Annotated[
        str | None,
        typer.Option(
            "--from", help="AET@HOST:PORT or a DICOMweb URL (default: the configured PACS)."
        ),
    ] = None,
    column: Annotated[str | None, typer.Option(help="That of the accession numbers.")] = None,
    move_to: Annotated[
        str | None,
        typer.Option(metavar="AET:PORT", help="Where to listen, for a PACS without C-GET."),
    ] = None,
    key: Annotated[
        Path | None, typer.Option(help="The pseudonyms' secret (default: in the data folder).")
    ] = None,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Fetch studies with their outlines and pseudonymise them. Run it again to resume."""
    from rich.console import Console
    from rich.progress import Progress

    from node.collect.cohort import ACCESSION_COLUMNS, SHEET_NAME, Collection, claimed_folder
    from node.collect.keys import KEY_NAME, Key
    from node.collect.source import open_source
    from node.config import load_settings
    from node.config.peer import Peer
    from pipelines.parallel import PROCESSES, parallel_map
    from pipelines.tables import read_table

    settings = load_settings(config, data_dir=data_dir)
    peer = Peer.from_options(address=pacs) if pacs else settings.queried_pacs
    if peer is None:
        raise InputError("Name the PACS with --from, or in the configuration")
    key_path = key or settings.data_dir / KEY_NAME
    if any(path.resolve().is_relative_to(out.resolve()) for path in (key_path, settings.data_dir)):
        raise InputError("The key and the data folder must lie outside --out, which may be shared")
    rows = read_table(table, expect=[column] if column else ACCESSION_COLUMNS)
    if table.resolve() == (out / SHEET_NAME).resolve():
        raise InputError(f"The sheet would overwrite {table}; choose another --out")
    secret = Key.load(key_path)
    collection = Collection(rows, column, out, secret)
    scratch = settings.data_dir / "collecting" / secret.token("scratch", str(out.resolve()))
    console = Console(stderr=True)
    with (
        parallel_map(PROCESSES, chunksize=8) as each,
        claimed_folder(out, secret),
        open_source(settings, peer, scratch, _listening(move_to)) as source,
        Progress(console=console, transient=True, disable=not console.is_terminal) as progress,
    ):
        task = progress.add_task("Collecting", total=len(rows))
        summary = collection.run(source, each, lambda: progress.advance(task))

    print(f"{summary.studies} studies are in {out}, and listed in {out / SHEET_NAME}.")
    for reason, count in summary.left_out.most_common():
        print(f"Objects left out, as {reason}: {count}")
    if summary.dropped_columns:
        print(f"Not carried over, as they may identify: {', '.join(summary.dropped_columns)}")
    for line, problem in summary.problems:
        typer.echo(f"{table.name}, line {line}: {problem}", err=True)
    if summary.problems:
        raise typer.Exit(1)


def _listening(move_to: str | None) -> tuple[str, int] | None:
    from node.config.peer import checked_ae_title

    if move_to is None:
        return None
    parts = re.fullmatch(r"(.+):([0-9]{1,5})", move_to)
    if not parts or not 0 < int(parts[2]) < 65536:
        raise InputError("--move-to is AET:PORT")
    return checked_ae_title(parts[1]), int(parts[2])
