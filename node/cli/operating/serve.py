"""`coread serve`."""

from typing import Annotated

import typer

from node.cli.options import Config, DataDir
from node.roles import ProcessRole
from pipelines.errors import InputError

app = typer.Typer(add_completion=False)


@app.command()
def serve(
    config: Config = None,
    data_dir: DataDir = None,
    port: Annotated[int | None, typer.Option(help="The DICOM port (default: 11112).")] = None,
    http_port: Annotated[int | None, typer.Option(help="The monitor's (default: 8080).")] = None,
    send_to: Annotated[
        list[str] | None,
        typer.Option(
            metavar="AET@HOST:PORT",
            help="Where results go, in place of the configured destinations. May be repeated.",
        ),
    ] = None,
    settle: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="The quiet period that ends a study (default: 10)."),
    ] = None,
    only: Annotated[
        list[ProcessRole] | None,
        typer.Option(help="Run only this part, to spread over machines. May be repeated."),
    ] = None,
) -> None:
    """Run the service: receive studies, analyse them and send the results back."""
    from node.work.threads import use_one_thread

    use_one_thread()
    from node.config import load_settings
    from node.logs import log
    from node.runtime.supervisor import supervise

    settings = load_settings(
        config,
        data_dir=data_dir,
        receive={"port": port},
        monitor={"port": http_port},
        routing={"settle_s": settle},
        destinations=[{"name": to, "address": to} for to in send_to] if send_to else None,
    )
    roles = list(dict.fromkeys(only or ProcessRole))
    if settings.ledger_url and only and not settings.work.broker_url:
        raise InputError("Parts that share a PostgreSQL ledger also need work.broker_url")

    def announce() -> None:
        receive = settings.receive
        if ProcessRole.RECEIVER in roles:
            log.info("DICOM: %s@%s:%d", receive.ae_title, receive.listening_host, receive.port)
        if not settings.destinations:
            log.warning("No destination is set (--send-to), so results stay in the monitor")
        log.info("coread is ready")

    supervise(settings, roles, announce)
