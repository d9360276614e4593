"""A pipeline's cases with outcomes, pseudonymised, as a ZIP that `coread train` can read."""

import io
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from sqlalchemy import select

from node.collect.cohort import FAILURES_IN_A_ROW, SHEET_NAME
from node.collect.keys import KEY_NAME, Key
from node.collect.pseudonyms import Export, Pseudonymiser
from node.collect.source import StudyRetriever, open_source
from node.errors import NeverWorksError, TryAgainError
from node.ledger.database import Ledger
from node.ledger.schema.jobs import JobRow
from node.ledger.schema.monitor import MarkRow, OutcomeRow
from node.ledger.schema.studies import InstanceRow, StudyRow
from node.ledger.studies.copies import has_lost_objects
from node.ledger.studies.holdings import patient_of
from node.ledger.studies.marks import DORMANT
from node.models.outcomes import OTHER, TAKEN_BACK
from node.spool.scratch import scratch_dir
from pipelines.errors import InputError
from pipelines.tables import write_rows
from pipelines.wording import counted

Cases = Sequence[tuple[StudyRow, str]]


def export_cases(ledger: Ledger, actor: str, pipeline: str) -> Iterator[bytes]:
    """Stream the ZIP, so that only one study at a time lies on the disk."""
    with ledger.write() as tx:
        known = select(StudyRow, OutcomeRow.label).join(OutcomeRow).filter_by(pipeline=pipeline)
        rows = tx.execute(known.where(OutcomeRow.label != OTHER).order_by(StudyRow.id))
        every = [(study, label) for study, label in rows]
        ids = set(
            tx.scalars(select(JobRow.study_id).filter_by(pipeline=pipeline).where(TAKEN_BACK))
        )
        if not (cases := [(study, label) for study, label in every if study.id not in ids]):
            raise InputError(f"No {pipeline} case has an outcome yet, withdrawn results aside.")
        tx.note("cases exported", f"{pipeline}: {counted(len(cases), 'case')}", actor=actor)
        for study, _ in cases:
            tx.note("exported", "under a pseudonym", study_id=study.id, actor=actor)
    return _zipped(ledger, cases, [study for study, _ in every if study.id in ids])


class _Pipe(io.BytesIO):
    """Being unable to seek makes `zipfile` write each entry once and for all."""

    def tell(self) -> int:
        raise OSError

    def drained(self) -> bytes:
        content = self.getvalue()
        self.seek(0)
        self.truncate()
        return content


class _Images:
    """From the spool or, as pathology often comes after retention has run, from the PACS."""

    def __init__(self, ledger: Ledger, scratch: Path, opened: ExitStack) -> None:
        self._ledger, self._scratch, self._opened = ledger, scratch, opened
        self._source: StudyRetriever | None = None
        self._failures = 0

    def export(self, study: StudyRow, pseudonymiser: Pseudonymiser, folder: Path) -> Export:
        settings = self._ledger.settings
        with self._ledger.read() as tx:
            if tx.get(StudyRow, study.id) is None:
                raise NeverWorksError("It was erased meanwhile.")
            held = select(InstanceRow.path).filter_by(study_id=study.id)
            paths = tx.scalars(held.filter_by(set_aside=None)).all()
            drawn = InstanceRow.sop_uid.in_(select(MarkRow.sop_uid).filter_by(study_id=study.id))
            kept = held.where(drawn, DORMANT | InstanceRow.set_aside.is_(None))
            marks = [settings.spool_dir / path for path in tx.scalars(kept)]
            # After expiry a late report, or one series, may have come alone.
            is_partial = has_lost_objects(tx, study.id)
        if paths and not (is_partial and settings.queried_pacs):
            return pseudonymiser.export([settings.spool_dir / path for path in paths], folder)
        if not (pacs := settings.queried_pacs) or self._failures >= FAILURES_IN_A_ROW:
            raise NeverWorksError("Its images are no longer here, and no PACS answers.")
        self._source = self._source or self._opened.enter_context(
            open_source(settings, pacs, self._scratch / "fetched", None)
        )
        self._failures += 1
        with self._source.study_files(study.uid) as fetched:
            self._failures = 0
            return pseudonymiser.export([*fetched.paths, *marks], folder)


def _zipped(ledger: Ledger, cases: Cases, withdrawn: Sequence[StudyRow]) -> Iterator[bytes]:
    key, pipe = Key.load(ledger.settings.data_dir / KEY_NAME), _Pipe()
    rows, left_out = [], []
    for study in withdrawn:
        pseudonym = Pseudonymiser(key, patient_of(study), study.uid).study_id
        left_out.append((pseudonym, "Its result was withdrawn."))
    with ExitStack() as opened:
        parent = scratch_dir(ledger.settings)
        scratch = Path(opened.enter_context(tempfile.TemporaryDirectory(dir=parent)))
        archive = opened.enter_context(zipfile.ZipFile(pipe, "w"))
        images = _Images(ledger, scratch, opened)
        for study, label in cases:
            names = Pseudonymiser(key, patient_of(study), study.uid)
            folder = scratch / names.study_id
            try:
                if not images.export(study, names, folder).objects:
                    raise NeverWorksError("It has no CT or MR scan and no outline.")
            except (NeverWorksError, TryAgainError, InputError) as error:
                left_out.append((names.study_id, str(error)))
                continue
            rows.append((names.study_id, label, names.patient_id))
            for path in sorted(folder.iterdir()):
                archive.write(path, path.relative_to(scratch))
                path.unlink()
                yield pipe.drained()
        archive.writestr(SHEET_NAME, _sheet(("study", "label", "patient_id"), rows))
        if left_out:
            archive.writestr("left-out.csv", _sheet(("study", "reason"), left_out))
    yield pipe.drained()


def _sheet(columns: Sequence[str], rows: Sequence[Any]) -> str:
    write_rows(text := io.StringIO(), columns, rows)
    return text.getvalue()
