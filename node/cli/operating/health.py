"""`coread health`."""

from pathlib import Path

import typer

from node.cli.options import Config, DataDir
from pipelines.errors import InputError

app = typer.Typer(add_completion=False)


@app.command()
def health(config: Config = None, data_dir: DataDir = None) -> None:
    """Exit with 0 if the service runs on this machine and reaches its ledger, and else with 1.

    A PACS or broker that is down does not count, since restarting coread would not help.
    """
    from node.config import load_settings
    from node.ledger.database import existing_ledger
    from node.ledger.heartbeats import holder_name, living
    from node.roles import ProcessRole

    settings = load_settings(config, data_dir=data_dir)
    if (ledger := existing_ledger(settings)) is None:
        raise InputError("The service has never run with this ledger")
    with ledger.read() as tx:
        alive = [(beat.holder, beat.role) for beat in living(tx)]
    # A killed process's last heartbeat outlives it.
    processes = {holder_name(int(path.name)) for path in Path("/proc").glob("[1-9]*")}
    if not (here := {role for holder, role in alive if holder in processes}):
        raise InputError("No part of the service runs on this machine")
    # With PostgreSQL, the other parts are other machines' concern. The monitor is optional.
    missing = set(ProcessRole) - {ProcessRole.MONITOR} - {role for _, role in alive}
    if missing and settings.ledger_url is None:
        raise InputError(f"Not running: {', '.join(sorted(missing))}")
    print(f"Running: {', '.join(sorted(here))}")
