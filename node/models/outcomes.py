"""What cases turned out to be, entered one by one or imported from a spreadsheet."""

import tempfile
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import select

from node.analysis.model_store import ModelStore
from node.collect.cohort import ACCESSION_COLUMNS
from node.config import Settings
from node.ledger.database import Ledger, Transaction
from node.ledger.outcomes import store_import, store_outcomes
from node.ledger.schema.jobs import JobRow, Release
from node.ledger.schema.monitor import OutcomeRow
from node.ledger.schema.studies import StudyRow
from node.spool.scratch import scratch_dir
from pipelines.errors import InputError
from pipelines.learning.card import Card
from pipelines.learning.sheet import LABEL_COLUMNS
from pipelines.registry import load_pipeline
from pipelines.tables import Table, normal_word, read_table

OTHER = "other"
"""A diagnosis that is none of the model's classes."""
MAX_ROWS = 10_000
LONGEST_LABEL = 80
TAKEN_BACK = JobRow.is_current & ((JobRow.release == Release.WITHDRAWN) | JobRow.flaw.is_not(None))
"""The case's answer is withdrawn or about to be, so its images may not be its outcome's."""
_PATIENT_ID = "Patient ID"
_NAMING = {
    "Study UID": ("study_uid", "StudyInstanceUID"),
    "accession number": ACCESSION_COLUMNS,
    _PATIENT_ID: ("patient_id", "mrn"),
}
_VAGUE_COLUMN = "patient"
"""Some sheets keep Patient IDs under it, and others names."""


@dataclass(frozen=True)
class OutcomeImport:
    """How many outcomes a sheet gave, and why other rows were left out."""

    stored: int
    replaced: int
    """How many of those took the place of a different one."""
    left_out: list[str]


def active_card(settings: Settings, pipeline: str) -> Card | None:
    """Give the card of the model that a pipeline uses, if it has one."""
    bundle = ModelStore(settings.models_dir).active(pipeline)
    bundle = bundle or load_pipeline(pipeline).shipped_model()
    return bundle.card if bundle else None


def spellings(settings: Settings, pipeline: str) -> dict[str, str]:
    """Each way to write an outcome, and its class. Empty where any word will do."""
    card = active_card(settings, pipeline)
    known = {name: name for name in card.class_counts} if card else {}
    known |= load_pipeline(pipeline).outcomes
    return known and known | {OTHER: OTHER}


def classes(settings: Settings, pipeline: str) -> list[str]:
    """List the outcomes that a pipeline's cases can have."""
    return list(dict.fromkeys(spellings(settings, pipeline).values()))


def enter_outcome(
    ledger: Ledger, actor: str, study_id: int, pipeline: str, label: str, *, was: str | None = None
) -> None:
    """Set one study's outcome, unless it has changed from `was`. An empty label is none."""
    known = spellings(ledger.settings, pipeline)
    if label and known:
        plain = {normal_word(spelling): name for spelling, name in known.items()}
        if normal_word(label) not in plain:
            raise InputError(f"An outcome is one of: {', '.join(dict.fromkeys(known.values()))}.")
        label = plain[normal_word(label)]
    with ledger.write() as tx:
        tx.lock_study(study_id)
        tx.find(StudyRow, study_id)
        stored = tx.get(OutcomeRow, (study_id, pipeline))
        if was is not None and (stored.label if stored else "") not in (was, label):
            change = f"set to {stored.label} by {stored.entered_by}" if stored else "removed"
            raise InputError(f"The outcome was {change} since you saw it. Nothing was saved.")
        store_outcomes(tx, actor, pipeline, {study_id: label})


def import_outcomes(
    ledger: Ledger, actor: str, pipeline: str, content: bytes, *, replace: bool = False
) -> OutcomeImport:
    """Store the outcomes in a CSV sheet.

    A faulty sheet stores nothing. A row is left out, with the reason, if it names no one study or,
    without `replace`, if its study has another outcome.
    """
    known = spellings(ledger.settings, pipeline)
    label_columns = ("outcome", "pathology", "histology", *LABEL_COLUMNS)
    with tempfile.TemporaryDirectory(dir=scratch_dir(ledger.settings)) as folder:
        (path := Path(folder, "The sheet")).write_bytes(content)
        table = read_table(path, expect=(*label_columns, *sum(_NAMING.values(), ()), _VAGUE_COLUMN))
    if len(table) > MAX_ROWS:
        raise InputError(f"The sheet has over {MAX_ROWS:,} rows. Import it in parts.")
    labels = _labels(table, table.require(*label_columns), known)
    with ledger.read() as tx:
        cases = _Cases(tx, pipeline)
    outcomes: dict[int, str] = {}
    lines: dict[int, int] = {}
    left_out: dict[int, str] = {}
    for line, key, label in zip(table.lines.tolist(), cases.keys_in(table), labels, strict=True):
        found = cases.named(key) if label else "has no outcome"
        if isinstance(found, str):
            left_out[line] = found
        elif outcomes.setdefault(found, label) != label:
            raise InputError(f"Lines {lines[found]} and {line} give one study two outcomes.")
        else:
            lines.setdefault(found, line)
    with ledger.write() as tx:
        here = set(tx.scalars(select(StudyRow.id).where(StudyRow.id.in_(outcomes))))
        left_out |= {
            lines[one]: "names a study that was just erased" for one in outcomes.keys() - here
        }
        stored = (
            select(OutcomeRow).filter_by(pipeline=pipeline).where(OutcomeRow.study_id.in_(here))
        )
        differing = [
            row
            for row in tx.scalars(stored)
            if normal_word(row.label) != normal_word(outcomes[row.study_id])
        ]
        for row in () if replace else differing:
            left_out[lines[row.study_id]] = f"differs from the outcome that {row.entered_by} stored"
        taken = {one: label for one, label in outcomes.items() if lines[one] not in left_out}
        sentences = [*table.left_out, *(f"Line {n} {why}." for n, why in sorted(left_out.items()))]
        store_import(tx, actor, pipeline, taken, sentences)
    return OutcomeImport(len(taken), len(differing) if replace else 0, sentences)


class _Cases:
    """A pipeline's studies by UID, accession number and Patient ID."""

    def __init__(self, tx: Transaction, pipeline: str) -> None:
        names = select(StudyRow.id, StudyRow.uid, StudyRow.accession_number, StudyRow.patient_id)
        had = StudyRow.id.in_(select(JobRow.study_id).filter_by(pipeline=pipeline))
        self._pipeline = pipeline
        self._ids: dict[tuple[str, str], set[int]] = defaultdict(set)
        for study_id, *key in tx.execute(names.where(had)):
            for kind, name in zip(_NAMING, key, strict=True):
                if name.strip():
                    self._ids[kind, name.strip().casefold()].add(study_id)

    def keys_in(self, table: Table) -> list[dict[str, str]]:
        """What each row gives of a study's names, by their kind."""
        found = {kind: table.find(*names) for kind, names in _NAMING.items()}
        columns = {kind: table.text(column) for kind, column in found.items() if column}
        if _PATIENT_ID not in columns and (vague := table.find(_VAGUE_COLUMN)):
            if any(self._ids[_PATIENT_ID, cell.casefold()] for cell in table.text(vague)):
                columns[_PATIENT_ID] = table.text(vague)
            elif not columns:
                raise InputError(
                    f"The column {vague} holds no Patient ID of a {self._pipeline} study, and "
                    "names are not matched. Add a column named accession, patient_id or study_uid."
                )
        if not columns:
            raise InputError("The sheet has no column named accession, patient_id or study_uid.")
        return [
            {kind: cells[row] for kind, cells in columns.items() if cells[row]}
            for row in range(len(table))
        ]

    def named(self, key: Mapping[str, str]) -> int | str:
        """The one study that fits every name that is given, or else what is wrong with the row."""
        fits = {kind: self._ids[kind, name.casefold()] for kind, name in key.items()}
        if not any(fits.values()):
            return f"names no study that {self._pipeline} has had"
        found = set.intersection(*fits.values())
        if not found:
            return f"fits no one study by its {' and '.join(fits)} together"
        if len(found) > 1:
            return f"fits {len(found)} studies; add a column to tell which"
        return found.pop()


def _labels(table: Table, column: str, known: Mapping[str, str]) -> list[str]:
    if known:
        return table.choices(column, {**known, "": ""})
    labels = table.text(column)
    for row, label in enumerate(labels):
        if len(label) > LONGEST_LABEL:
            raise table.error(row, column, f"an outcome has up to {LONGEST_LABEL} characters")
    return labels
