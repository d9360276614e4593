"""Reads `secrets.env` by the rules of systemd's `EnvironmentFile`, so both see the same values."""

import os
import re
from pathlib import Path

from pipelines.errors import InputError

SECRETS_NAME = "secrets.env"

_LARGEST_CHARACTERS = 100_000
_QUOTED = r"""'([^']*)'[ \t]*|"((?:\\.|[^"\\])*)"[ \t]*"""
_ENTRY = re.compile(
    r"[ \t]*+(?:[#;][^\n]*|(?P<name>[A-Za-z_]\w*)[ \t]*=[ \t]*+"
    rf"(?P<quoted>(?:{_QUOTED})*+)(?!['\"])(?P<bare>(?:\\.|[^\\\n])*))?(?:\n|\Z)",
    re.DOTALL | re.ASCII,
)


def read_secrets(path: Path) -> dict[str, str]:
    """Read the variables of a secrets file, if there is one. A refusal never quotes it."""
    try:
        with path.open(encoding="utf-8-sig") as stream:
            text = stream.read(_LARGEST_CHARACTERS + 1)
    except FileNotFoundError:
        return {}
    except PermissionError:
        if "INVOCATION_ID" in os.environ and os.getppid() == 1:
            return {}  # systemd has read it for the service, as root
        raise InputError(
            f"This user may not read {path}, so the settings would not be the service's. "
            "Give it the owner, group and mode of the configuration file"
        ) from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text") from None
    if len(text) > _LARGEST_CHARACTERS:
        raise InputError(f"{path} is over the limit of {_LARGEST_CHARACTERS:,} characters")
    variables, at = {}, 0
    while at < len(text):
        if not (entry := _ENTRY.match(text, at)) or "\0" in entry[0]:
            line = text.count("\n", 0, at) + 1
            raise InputError(f"{path}, line {line}: expected NAME=value, with any quote closed")
        if entry["name"]:
            parts = re.findall(_QUOTED, entry["quoted"], re.DOTALL)
            quoted = "".join(single + _unescaped(double, r'["\\`$]') for single, double in parts)
            variables[entry["name"]] = quoted + _unescaped(entry["bare"].rstrip(" \t"), ".")
        at = entry.end()
    return variables


def _unescaped(text: str, escapable: str) -> str:
    return re.sub(rf"\\\n|\\({escapable})", r"\1", text)
