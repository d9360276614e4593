"""The folder that holds every received and produced file.

studies/<hash>/     all files of one study, its results included
inbox/<process>/    acknowledged files that the ledger does not have yet
quarantine/         files that belong to no study that we can name
"""

import hashlib
import os
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Spool:
    """The layout of the spool's folder."""

    root: Path

    @property
    def inbox_dir(self) -> Path:
        return self.root / "inbox"

    @property
    def quarantine_dir(self) -> Path:
        return self.root / "quarantine"

    def study_dir(self, study_uid: str) -> Path:
        """Named by a hash, so that no UID can point outside the spool."""
        name = hashlib.sha256(study_uid.encode()).hexdigest()[:32]
        return self.root / "studies" / name[:2] / name

    def study_dirs(self) -> list[Path]:
        return sorted(self.root.glob("studies/*/*/"))

    def relative(self, path: Path) -> str:
        """A path as the ledger stores it."""
        return path.relative_to(self.root).as_posix()

    def path(self, relative: str) -> Path:
        return self.root / relative

    def erase_study(self, study_uid: str) -> None:
        """Call it while holding the study's lock, or a file that is arriving could go with it."""
        if (folder := self.study_dir(study_uid)).exists():
            shutil.rmtree(folder)


def write_durably(path: Path, content: bytes) -> None:
    """Write a file so that it is whole or absent, and survives a power cut once this returns."""
    make_dir_durably(path.parent)
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=".", suffix=".part")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        Path(name).replace(path)
    except OSError:
        Path(name).unlink(missing_ok=True)
        raise
    sync_dir(path.parent)


def make_dir_durably(folder: Path) -> None:
    """Create a private folder and its missing parents."""
    if not folder.is_dir():
        make_dir_durably(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
        sync_dir(folder.parent)


def sync_dir(folder: Path) -> None:
    """Flush a folder's entries to the disk."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
