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
from node.ledger.outcomes import store_outcomes
from node.ledger.schema.jobs import JobRow
from node.ledger.schema.studies import StudyRow
from node.spool.scratch import scratch_dir
from pipelines.errors import InputError
from pipelines.learning.card import Card
from pipelines.learning.sheet import LABEL_COLUMNS
from pipelines.registry import load_pipeline
from pipelines.tables import Table, normal_word, read_table
from pipelines.wording import counted

OTHER = "other"
"""A diagnosis that is none of the model's classes."""
MAX_ROWS = 10_000
LONGEST_LABEL = 80
_UID_COLUMNS = ("study_uid", "StudyInstanceUID")


@dataclass(frozen=True)
class OutcomeImport:
    """How many outcomes a sheet gave, and why other rows were left out."""

    stored: int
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


def enter_outcome(ledger: Ledger, actor: str, study_id: int, pipeline: str, label: str) -> None:
    """Set one study's outcome; an empty label removes it."""
    known = spellings(ledger.settings, pipeline)
    if label and known:
        plain = {normal_word(spelling): name for spelling, name in known.items()}
        if normal_word(label) not in plain:
            raise InputError(f"An outcome is one of: {', '.join(dict.fromkeys(known.values()))}.")
        label = plain[normal_word(label)]
    with ledger.write() as tx:
        tx.find(StudyRow, study_id)
        store_outcomes(tx, actor, pipeline, {study_id: label})


def import_outcomes(ledger: Ledger, actor: str, pipeline: str, content: bytes) -> OutcomeImport:
    """Store the outcomes in a CSV sheet.

    A faulty sheet stores nothing. A row that names no one study is left out, with the reason.
    """
    known = spellings(ledger.settings, pipeline)
    label_columns = ("outcome", "pathology", "histology", *LABEL_COLUMNS)
    naming = (_UID_COLUMNS, ACCESSION_COLUMNS, ("patient_id", "mrn", "patient"))
    with tempfile.TemporaryDirectory(dir=scratch_dir(ledger.settings)) as folder:
        (path := Path(folder, "The sheet")).write_bytes(content)
        table = read_table(path, expect=label_columns + sum(naming, ()))
    if len(table) > MAX_ROWS:
        raise InputError(f"The sheet has over {MAX_ROWS:,} rows. Import it in parts.")
    labels = _labels(table, table.require(*label_columns), known)
    columns = [table.find(*names) for names in naming]
    if not any(columns):
        raise InputError("The sheet has no column named accession, patient_id or study_uid.")
    keys = zip(*(table.text(name) if name else [""] * len(table) for name in columns), strict=True)
    with ledger.read() as tx:
        cases = _Cases(tx, pipeline)
    outcomes: dict[int, str] = {}
    lines: dict[int, int] = {}
    left_out = list(table.left_out)
    for line, key, label in zip(table.lines.tolist(), keys, labels, strict=True):
        found = cases.named(key)
        if not label:
            left_out.append(f"Line {line} has no outcome.")
        elif not found:
            left_out.append(f"Line {line} names no study that {pipeline} has had.")
        elif len(found) > 1:
            left_out.append(f"Line {line} fits {len(found)} studies; add a column to tell which.")
        elif outcomes.setdefault(study_id := found[0], label) != label:
            raise InputError(f"Lines {lines[study_id]} and {line} give one study two outcomes.")
        else:
            lines.setdefault(study_id, line)
    with ledger.write() as tx:
        here = set(tx.scalars(select(StudyRow.id).where(StudyRow.id.in_(outcomes))))
        store_outcomes(tx, actor, pipeline, {key: outcomes[key] for key in outcomes if key in here})
        tx.note("outcomes imported", f"{pipeline}: {counted(len(here), 'case')}", actor=actor)
    return OutcomeImport(len(here), left_out)


class _Cases:
    """A pipeline's studies by UID, accession number and Patient ID."""

    def __init__(self, tx: Transaction, pipeline: str) -> None:
        names = select(StudyRow.id, StudyRow.uid, StudyRow.accession_number, StudyRow.patient_id)
        had = StudyRow.id.in_(select(JobRow.study_id).filter_by(pipeline=pipeline))
        self._ids: dict[tuple[int, str], set[int]] = defaultdict(set)
        for study_id, *key in tx.execute(names.where(had)):
            for place, name in enumerate(key):
                self._ids[place, name.strip().casefold()].add(study_id)

    def named(self, key: tuple[str, ...]) -> list[int]:
        """Those that fit every name that is given."""
        fits = [self._ids[place, name.casefold()] for place, name in enumerate(key) if name]
        return sorted(set.intersection(*fits)) if fits else []


def _labels(table: Table, column: str, known: Mapping[str, str]) -> list[str]:
    if known:
        return table.choices(column, {**known, "": ""})
    labels = table.text(column)
    for row, label in enumerate(labels):
        if len(label) > LONGEST_LABEL:
            raise table.error(row, column, f"an outcome has up to {LONGEST_LABEL} characters")
    return labels
