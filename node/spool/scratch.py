"""A place for passing files that is as private as the spool, which `/tmp` may not be."""

from pathlib import Path

from node.config import Settings


def scratch_dir(settings: Settings) -> Path:
    """The private folder for passing files. The monitor empties it when it starts."""
    folder = settings.data_dir / "scratch"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder
