"""What was quarantined or refused: whose it is, and what to do about it."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from sqlalchemy import select

from node.admin.status import REFUSED
from node.config import Settings
from node.ledger.database import Transaction
from node.ledger.schema.operations import EventRow
from node.ledger.schema.studies import QuarantineRow, StudyRow
from node.receive.admission import TOO_MANY, UNKNOWN_CALLED_TITLE, UNKNOWN_SENDER
from node.spool.incoming import Envelope
from pipelines.dicom.attributes import Attributes
from pipelines.dicom.parser import ParsedHeader, parse_file
from pipelines.errors import InputError
from pipelines.imaging.identity import StudyIdentity, read_identity

_MAX_ROWS = 100
_UNKNOWN_SENDER = re.compile(rf"(.*) at (\S+) called .*: {re.escape(UNKNOWN_SENDER.why)}\.")
_AFTER_QUARANTINE = (
    ("no usable", "Have the sender correct its UIDs and send the study again."),
    ("no record", "Check that its study is whole in the PACS, and send that again."),
    ("", "Send the study again. If the file comes back here, the sender's own copy is damaged."),
)
_AFTER_REFUSAL = (
    (UNKNOWN_SENDER.why, "If you know this sender, add this to the configuration and restart:"),
    (UNKNOWN_CALLED_TITLE.why, "Have the sender call one of the AE titles listed under Set-up."),
    (TOO_MANY.why, "The sender may try again. If this recurs, raise receive.max_associations."),
    (
        "Too many uploads",
        "The sender may try again. If this recurs, raise receive.max_associations.",
    ),
    ("A TLS connection", "Check that the sender uses TLS, and that each side trusts the other."),
    ("The disk has", "Free some space or shorten the retention, then send the study again."),
    ("cannot be written", "Run all checks under Set-up, then send the study again."),
    ("not keeping up", "Run all checks under Set-up, then send the study again."),
    ("Its study has", "Raise receive.max_study_objects, then send the study again."),
    ("Its study would be over", "Raise receive.max_study_mb, then send the study again."),
    ("It is over the limit", "Raise receive.max_object_mb, then send the study again."),
    ("(401)", "Make a token that sends objects under Access, and give it to the sender."),
    ("(403)", "The sender needs a token that sends objects, and the monitor's own address."),
    ("(404)", "Have the sender post to /dicom-web/studies or /dicom-web/PIPELINE/studies."),
    ("(413)", "Send fewer objects in each request, or raise receive.max_study_mb."),
    ("another study", "Have the sender leave the Study UID out of the address, or correct it."),
    ("", "Show this reason to whoever runs the sender, and have the study sent again."),
)


@dataclass(frozen=True)
class FileIdentity:
    """As much as a damaged file's header says of its patient and study."""

    study_uid: str
    series_number: str
    instance_number: str
    visit: StudyIdentity


@dataclass(frozen=True)
class QuarantinedFile:
    """A file in quarantine, whose it is, and the next step."""

    row: QuarantineRow
    identity: FileIdentity
    study_id: int | None
    """Of its study, if the rest of that is here."""
    advice: str


@dataclass(frozen=True)
class TurnedAway:
    """A refusal, and the next step."""

    line: EventRow
    advice: str
    entry: str | None
    """The configuration that would let an unknown sender in."""


@dataclass(frozen=True)
class Intake:
    """The latest quarantined files and refusals."""

    file_count: int
    files: list[QuarantinedFile]
    refusals: list[TurnedAway]


def read_intake(tx: Transaction, settings: Settings) -> Intake:
    """Read what was quarantined or refused, newest first."""
    files = select(QuarantineRow).order_by(QuarantineRow.id.desc()).limit(_MAX_ROWS)
    lines = select(EventRow).filter_by(action=REFUSED).order_by(EventRow.at.desc()).limit(_MAX_ROWS)
    whose = {row: identify(settings.spool_dir / row.path) for row in tx.scalars(files)}
    here = select(StudyRow).where(StudyRow.uid.in_({one.study_uid for one in whose.values()}))
    ids = {study.uid: study.id for study in tx.scalars(here)}
    return Intake(
        tx.count(QuarantineRow),
        [
            QuarantinedFile(
                row, one, ids.get(one.study_uid), _advice(_AFTER_QUARANTINE, row.reason)
            )
            for row, one in whose.items()
        ],
        [
            TurnedAway(line, _advice(_AFTER_REFUSAL, line.detail), _sender_entry(line.detail))
            for line in tx.scalars(lines)
        ],
    )


@lru_cache(maxsize=2 * _MAX_ROWS)
def identify(path: Path) -> FileIdentity:
    """Read a spooled file's header up to wherever it is damaged."""
    parsed, domain = ParsedHeader(), ""
    with suppress(InputError, FileNotFoundError):
        with path.open("rb") as file:
            if decoded := Envelope.decode(file):
                domain = decoded[0].origin.patient_domain
        parse_file(path, parsed)
    header, visit = Attributes(parsed.raw), read_identity(parsed.raw)
    visit = replace(visit, patient=replace(visit.patient, issuer=visit.patient.issuer or domain))
    names = ("StudyInstanceUID", "SeriesNumber", "InstanceNumber")
    study_uid, series, instance = map(header.code, names)
    return FileIdentity(study_uid, series, instance, visit)


def forget_files() -> None:
    """Drop the headers that this process has cached, as after an erasure."""
    identify.cache_clear()


def _advice(steps: tuple[tuple[str, str], ...], reason: str) -> str:
    return next(advice for cause, advice in steps if cause in reason)


def _sender_entry(detail: str) -> str | None:
    if unknown := _UNKNOWN_SENDER.fullmatch(detail):
        title, address = map(json.dumps, unknown.groups())  # a JSON string is TOML too
        return f"[[receive.senders]]\nae_title = {title}\naddress = {address}"
    return None
