"""What the functions of the API have in common."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from pipelines.errors import InputError
from pipelines.identity import VERSION as __version__

if TYPE_CHECKING:
    from node.config import Settings

__all__ = ["InputError", "StrPath", "__version__", "optional_path", "settings_of"]

StrPath = str | os.PathLike[str]


def optional_path(path: StrPath | None) -> Path | None:
    return None if path is None else Path(path)


def settings_of(config: StrPath | None, data_dir: StrPath | None = None) -> Settings:
    """The configuration, found as the commands find it."""
    from node.config import load_settings

    file = optional_path(config or os.environ.get("COREAD_CONFIG") or None)
    return load_settings(file, data_dir=optional_path(data_dir))
