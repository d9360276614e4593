"""`coread status`."""

from collections.abc import Iterator
from typing import Annotated

import typer
from pydantic import TypeAdapter

from node.admin.alerts import Alert, Level, Overview, read_overview
from node.admin.status import ServiceStatus
from node.cli.options import Config, DataDir
from node.config import load_settings
from node.ledger.database import existing_ledger
from node.ledger.schema.jobs import JobState
from node.wording import ago, duration, size
from pipelines.errors import InputError

app = typer.Typer(add_completion=False)


@app.command()
def status(
    config: Config = None,
    data_dir: DataDir = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print it as JSON.")] = False,
) -> None:
    """Show what the service is doing and what needs a person. Exits with 1 if there is a fault."""
    settings = load_settings(config, data_dir=data_dir)
    if (ledger := existing_ledger(settings)) is None:
        where = "this ledger" if settings.ledger_url else settings.data_dir.absolute()
        raise InputError(f"The service has never run with {where}; give --config or --data-dir")
    with ledger.read() as tx:
        overview = read_overview(tx, settings)
    if as_json:
        print(TypeAdapter(Overview).dump_json(overview, indent=2, by_alias=True).decode())
    else:
        print("\n".join(_lines(overview.status, overview.attention)))
    raise typer.Exit(any(alert.level is Level.FAULT for alert in overview.attention))


def _lines(state: ServiceStatus, attention: list[Alert]) -> Iterator[str]:
    for alert in attention:
        yield f"{alert.level.upper():<6}{alert.text}. {alert.detail}"
    yield "" if attention else "Nothing needs a person.\n"
    received = ago(state.last_received_at, state.now) if state.last_received_at else "never"
    yield f"Processes   {', '.join(f'{n} {role}' for role, n in state.processes.items())}"
    yield f"Broker      {'up' if state.broker_up else state.broker_error or 'not in use'}"
    yield f"Disk        {size(state.disk_free_bytes)} free of {size(state.disk_total_bytes)}"
    yield f"Last input  {received}\n"
    yield f"{'Pipeline':<12}{''.join(f'{name:>9}' for name in JobState)}  oldest queued"
    for one in state.pipelines:
        oldest = "" if one.oldest_queued_s is None else duration(one.oldest_queued_s)
        counts = "".join(f"{jobs:>9,}" for jobs in one.jobs.values())
        yield f"{one.name:<12}{counts}  {oldest}{' (paused)' * one.paused}".rstrip()
    for index, to in enumerate(state.destinations):
        last = ago(to.last_delivered_at, state.now) if to.last_delivered_at else "never"
        counts = f"{to.pending:,} pending, {to.failed:,} failed, last delivery {last}"
        yield "\n" * (not index) + f"To {to.name}{' (paused)' * to.paused}: {counts}"
