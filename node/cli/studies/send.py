"""`coread send`."""

import os
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(add_completion=False)
TOKEN_VARIABLE = "COREAD_SEND_TOKEN"


@app.command()
def send(
    paths: Annotated[list[Path], typer.Argument(help="Files, or folders to search.")],
    to: Annotated[
        str,
        typer.Option(help=f"AET@HOST:PORT, or a DICOMweb URL with any token in ${TOKEN_VARIABLE}."),
    ],
    calling_ae: Annotated[str, typer.Option("--from", help="Our AE title.")] = "COREAD_SEND",
    tls: Annotated[bool, typer.Option("--tls", help="Use DICOM TLS.")] = False,
    trusted: Annotated[
        Path | None, typer.Option(help="Who may sign the peer's certificate; implies --tls.")
    ] = None,
    certificate: Annotated[Path | None, typer.Option(help="Ours; implies --tls.")] = None,
    private_key: Annotated[Path | None, typer.Option(help="That of our certificate.")] = None,
) -> None:
    """Send DICOM files as they are, on one association. Fails unless every one was stored."""
    from node.config.peer import Peer, is_url
    from node.config.tls import ClientTls
    from node.net.sending import send_files

    secured = ClientTls(trusted=trusted, certificate=certificate, private_key=private_key)
    token = os.environ.get(TOKEN_VARIABLE) if is_url(to) else None
    peer = Peer.from_options(
        address=to,
        calling_ae=calling_ae,
        tls=secured if tls or secured != ClientTls() else None,
        token=token or None,
    )
    report = send_files(paths, peer)
    for problem, files in report.problems.items():
        others = f" and {len(files) - 1} more" if len(files) > 1 else ""
        typer.echo(f"{files[0]}{others}: {problem}", err=True)
    print(f"Sent {report.sent} of {report.sent + report.failed} objects to {to}.")
    if report.failed:
        raise typer.Exit(1)
