"""The `coread` command. Each subcommand is imported only when it runs, to keep start-up quick."""

import os
import sys
from importlib import import_module

from pipelines.errors import InputError
from pipelines.identity import VERSION

# By the module whose `app`, a Typer application, is the command.
_SUMMARIES = {
    "operating.serve": "Run the service: receive studies, analyse them, send results back.",
    "operating.demo": (
        "Push a phantom study for each pipeline through the service and a stand-in PACS."
    ),
    "studies.analyze": "Route and analyse DICOM files with no service.",
    "studies.inspect": (
        "Show the stacks in DICOM files, and why each pipeline takes or leaves them."
    ),
    "learning.features": "Compute the 1132 radiomic features of each Image,Mask row.",
    "studies.phantom": "Write synthetic DICOM studies and their truth.",
    "learning.train": "Fit a model bundle on a site's cases.",
    "learning.evaluate": "Cross-validate a model, or validate a frozen one on new cases.",
    "learning.score": "Score the rows of a table with a model.",
    "learning.models": "List, install and activate model bundles.",
    "studies.send": "Send DICOM files to a PACS or to coread.",
    "studies.import_": "Turn a vendor's export into a DICOM study.",
    "studies.collect": "Fetch pseudonymised studies from the PACS by accession number.",
    "operating.status": "Show what the service is doing and what needs a person.",
    "operating.health": "Exit with 0 if the service runs on this machine, for a health check.",
    "operating.doctor": "Check the configuration, storage, broker and destinations.",
    "operating.users": "Manage the monitor's users and API tokens.",
}
COMMANDS = {module.partition(".")[2].rstrip("_"): module for module in _SUMMARIES}
# What these write holds no patient's data, and is often read by the service's user.
_SHAREABLE = ("phantom", "train")


def main() -> None:
    """Run the subcommand that the command line names."""
    name, *arguments = sys.argv[1:] or ["--help"]
    if name == "--version":
        print(f"coread {VERSION}")
    elif name in ("--help", "-h"):
        print(_overview())
    elif name in COMMANDS:
        _run(name, arguments)
    else:
        print(f"coread: no command is named {name!r}\n\n{_overview()}", file=sys.stderr)
        sys.exit(2)


def _overview() -> str:
    rows = "\n".join(f"  {name:<10}{_SUMMARIES[module]}" for name, module in COMMANDS.items())
    return (
        "Usage: coread COMMAND [OPTIONS]\n\n"
        "A second reader beside the PACS. For research use; not a medical device.\n\n"
        f"Commands:\n{rows}\n\nRun `coread COMMAND --help` for its options."
    )


def _run(name: str, arguments: list[str]) -> None:
    if name not in _SHAREABLE:
        os.umask(0o077)
    from typer.main import get_command

    module = import_module(f"node.cli.{COMMANDS[name]}")
    try:
        get_command(module.app).main(arguments, prog_name=f"coread {name}")
    except (InputError, OSError) as error:
        sys.exit(f"coread {name}: {error}")
