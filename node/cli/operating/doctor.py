"""`coread doctor`."""

from typing import Annotated

import typer

from node.cli.options import Config, DataDir

app = typer.Typer(add_completion=False)


@app.command()
def doctor(
    config: Config = None,
    data_dir: DataDir = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print it as JSON.")] = False,
) -> None:
    """Check the configuration, storage, broker and destinations. Exits with 1 if one fails."""
    from pydantic_core import to_json

    from node.admin.checks import Check, Grade, run_checks
    from node.config import load_settings
    from node.config.secrets_file import SECRETS_NAME

    settings = load_settings(config, data_dir=data_dir)
    valid = f"{config} is valid." if config else "No file is given, so the defaults apply."
    if config and (config.parent / SECRETS_NAME).exists():
        valid = f"{config} and the {SECRETS_NAME} beside it are valid."
    checks = [Check("Configuration", Grade.OK, valid), *run_checks(settings)]
    width = max(len(check.what) for check in checks)
    lines = (f"{check.grade:<9}{check.what:<{width}}  {check.detail}" for check in checks)
    print(to_json(checks, indent=2).decode() if as_json else "\n".join(lines))
    raise typer.Exit(any(check.grade is Grade.FAILED for check in checks))
