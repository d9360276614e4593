"""How a command typed in a shell enters the audit trail."""

import os
from collections.abc import Callable

from node.config import Settings
from node.ledger.database import existing_ledger

Note = Callable[[str, str], None]
"""Takes the action and its detail."""


def shell_actor() -> str:
    """The audit trail's name for whoever typed the command."""
    return f"shell:{os.environ.get('SUDO_USER') or os.environ.get('USER') or os.getuid()}"


def open_trail(settings: Settings) -> Note:
    """Open the audit trail. Do so before a change, so that a faulty ledger prevents it.

    Until the service first runs there is no ledger, and nothing is noted.
    """
    ledger = existing_ledger(settings)

    def note(action: str, detail: str) -> None:
        if ledger:
            ledger.note(action, detail, actor=shell_actor())

    return note
