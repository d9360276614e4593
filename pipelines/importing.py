"""What `coread import` asks of an importer, registered under the `coread.importers` entry point."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial
from importlib.metadata import entry_points
from pathlib import Path

from pipelines.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Identity:
    """What the PACS must know and an export may not say. Empty or None means not given."""

    patient_id: str = ""
    patient_name: str = ""
    birth_date: date | None = None
    sex: str = ""
    """`M`, `F` or `O`."""
    study_date: date | None = None
    accession_number: str = ""

    def __post_init__(self) -> None:
        check = partial(check_identifier, most_bytes=64)
        check(self.patient_id, "patient ID")
        check(self.patient_name, "patient's name")
        check(self.accession_number, "accession number", most_bytes=16)
        if self.sex not in ("", "M", "F", "O"):
            raise InputError("The sex must be M, F or O")
        if self.birth_date and self.birth_date > (self.study_date or date.today()):
            raise InputError("The birth date is after the study's date")


def check_identifier(text: str, what: str, *, most_bytes: int) -> None:
    """Refuse an identifier that does not fit its DICOM attribute.

    Shortening or altering it to fit DICOM could make it another patient's.
    """
    if len(text.encode()) > most_bytes or "\\" in text or not text.isprintable():
        raise InputError(
            f"The {what} may have at most {most_bytes} characters, and no backslash or control "
            "character"
        )


@dataclass(frozen=True)
class Imported:
    """One study that was written."""

    folder: Path
    contents: str
    """In a few words: "400 lesions, 398 with tiles"."""
    notes: tuple[str, ...] = ()


Importer = Callable[[Sequence[Path], Path, Identity], Sequence[Imported]]
"""Takes the export's files and folders, the folder to write in, and the identity."""


def load_importer(name: str) -> Importer:
    """Load the installed importer of that name."""
    entries = entry_points(group="coread.importers")
    if name not in entries.names:
        installed = ", ".join(sorted(entries.names))
        raise InputError(f"No importer is named {name!r}. Installed: {installed}")
    importer: Importer = entries[name].load()
    return importer
