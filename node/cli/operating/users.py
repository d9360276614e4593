"""`coread users`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from node.admin import accounts
from node.cli.auditing import shell_actor
from node.cli.options import Config, DataDir
from node.config import load_settings
from node.ledger.database import Ledger, existing_ledger, open_ledger
from node.ledger.schema.monitor import Access
from pipelines.errors import InputError

app = typer.Typer(add_completion=False, no_args_is_help=True, help="Users and API tokens.")

Role = Annotated[
    Access,
    typer.Option(help="A reader is a radiologist. The last two are for tokens."),
]
FromStdin = Annotated[
    bool, typer.Option("--password-stdin", help="Read the password, rather than generate one.")
]


@app.command("list")
def list_all(config: Config = None, data_dir: DataDir = None) -> None:
    """Show the users and tokens."""
    with _ledger(config, data_dir).read() as tx:
        users, tokens = accounts.list_accounts(tx)
    for kind, rows in (("user", users), ("token", tokens)):
        for row in rows:
            print(f"{kind:<7}{row.access:<8} {row.name}")


@app.command()
def add(
    name: str,
    role: Role = Access.VIEWER,
    from_stdin: FromStdin = False,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Add a user, and print their password."""
    password = _password(from_stdin)
    accounts.add_user(_ledger(config, data_dir, create=True), shell_actor(), name, role, password)
    print("Added." if from_stdin else password)


@app.command()
def reset(
    name: str, from_stdin: FromStdin = False, config: Config = None, data_dir: DataDir = None
) -> None:
    """Give a user a new password, print it, and end their logins."""
    password = _password(from_stdin)
    accounts.set_password(_ledger(config, data_dir), shell_actor(), name, password)
    print("Changed." if from_stdin else password)


@app.command()
def remove(name: str, config: Config = None, data_dir: DataDir = None) -> None:
    """Remove a user."""
    accounts.remove_user(_ledger(config, data_dir), shell_actor(), name)
    print("Removed.")


@app.command()
def token(
    name: str, role: Role = Access.VIEWER, config: Config = None, data_dir: DataDir = None
) -> None:
    """Make an API token and print it. It cannot be shown again."""
    print(accounts.add_token(_ledger(config, data_dir, create=True), shell_actor(), name, role))


@app.command()
def revoke(name: str, config: Config = None, data_dir: DataDir = None) -> None:
    """Revoke an API token."""
    accounts.revoke_token(_ledger(config, data_dir), shell_actor(), name)
    print("Revoked.")


def _ledger(config: Path | None, data_dir: Path | None, *, create: bool = False) -> Ledger:
    settings = load_settings(config, data_dir=data_dir)
    if ledger := existing_ledger(settings):
        return ledger
    missing = f"The service has never run with {settings.data_dir.absolute()}"
    if not create:
        raise InputError(f"{missing}; give --config or --data-dir")
    print(f"{missing}; creating its ledger.", file=sys.stderr)
    return open_ledger(settings)


def _password(from_stdin: bool) -> str:
    return sys.stdin.readline().rstrip("\r\n") if from_stdin else accounts.new_password()
