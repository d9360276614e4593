"""Sends files and folders to a peer, and accounts for every file."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from node.config.peer import Peer
from node.errors import NeverWorksError, TryAgainError
from node.net.files import DicomFile, NotAnObjectError
from node.net.status import SUCCESS
from node.net.storing import batches, open_store
from pipelines.errors import InputError
from pipelines.imaging.reading import find_files


@dataclass
class SendReport:
    """How many files were stored, and what became of the others."""

    sent: int = 0
    failed: int = 0
    problems: dict[str, list[Path]] = field(default_factory=lambda: defaultdict(list))
    """Failures, warnings and files passed over."""


def send_files(paths: Iterable[Path], peer: Peer, own_ae_title: str = "COREAD_SEND") -> SendReport:
    """Send the DICOM files in some files and folders to a peer.

    Raises InputError if there is nothing to send, or if the peer cannot be reached.
    """
    report = SendReport()
    files = list(_read(paths, report))
    if not files and not report.failed:
        raise InputError("No DICOM file was found")
    answered = 0
    try:
        for batch in batches(files):
            with open_store(peer, own_ae_title, batch) as store:
                for file in batch:
                    status = store.store(file)
                    answered += 1
                    report.sent += status.stored
                    report.failed += not status.stored
                    if status.code != SUCCESS:
                        outcome = "stored" if status.stored else "refused"
                        report.problems[f"{outcome} with {status}"].append(file.path)
    except (TryAgainError, NeverWorksError) as error:
        if not answered:
            raise InputError(str(error)) from None
        report.failed += len(files) - answered
        report.problems[f"not sent. {error}"] += [file.path for file in files[answered:]]
    return report


def _read(paths: Iterable[Path], report: SendReport) -> Iterator[DicomFile]:
    for path in find_files(paths):
        try:
            yield DicomFile.read(path)
        except NotAnObjectError as error:
            report.problems[f"passed over. {error}"].append(path)
        except (InputError, OSError) as error:
            report.failed += 1
            report.problems[f"not sent. {getattr(error, 'strerror', error)}"].append(path)
