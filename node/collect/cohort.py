"""From a table of accession numbers to pseudonymised study folders and a sheet for training."""

import fcntl
import json
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import Path

from node.collect.keys import Key
from node.collect.pseudonyms import Pseudonymiser
from node.collect.source import Fetched, StudyRetriever
from node.errors import NeverWorksError, TryAgainError
from node.net.query_retrieve import FoundStudy
from node.spool.files import write_durably
from pipelines.errors import InputError
from pipelines.parallel import Map
from pipelines.tables import Table, normal_word, write_table

ACCESSION_COLUMNS = ("accession_number", "accession", "accession no", "acc", "accession #")
SHEET_NAME = "cases.csv"
FAILURES_IN_A_ROW = 5
"""After so many, the PACS is taken to be down."""
_ROW_ERRORS = (TryAgainError, NeverWorksError, InputError)
_PERSONAL_COLUMN = re.compile(
    r"(patient|pat|pt|first|last|family|given|full|sur|fore)?names?|mrn|dob|.*birth.*|.*address"
    r"|(patient|pat|pt|hospital|nhs|medicalrecord)(id|no|number)?|.*phone.*|e?mail|ssn|initials"
    r"|accession.*|study|study(instance)?uid|(study|scan|exam|surgery|biopsy)?date(of.*)?"
)


@dataclass(frozen=True)
class CollectedCase:
    """What one accession number gave. Nothing in it identifies the patient."""

    studies: list[str]
    patient_id: str
    telling_columns: list[str]
    """Those in which this case's row names its patient."""
    left_out: dict[str, int]


@dataclass(frozen=True)
class Summary:
    """What a collection wrote, and what it could not."""

    studies: int
    problems: list[tuple[int, str]]
    """By line of the table."""
    dropped_columns: list[str]
    left_out: Counter[str]


@contextmanager
def claimed_folder(out: Path, key: Key) -> Iterator[None]:
    """Lock a folder to one run at a time and to one key, so each patient has one pseudonym."""
    out.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor = os.open(out, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"Another collection into {out} is under way") from None
        mark = out / ".progress" / "key"
        if mark.exists() and mark.read_text() != key.token("fingerprint"):
            raise InputError(f"{out} was begun with another key; give that key with --key")
        write_durably(mark, key.token("fingerprint").encode())
        yield
    finally:
        os.close(descriptor)


class Collection:
    """Collects the studies of a table of accession numbers, and can resume."""

    def __init__(self, table: Table, column: str | None, out: Path, key: Key) -> None:
        self._table, self._out, self._key = table, out, key
        self._column = table.require(*([column] if column else ACCESSION_COLUMNS))
        self._accessions = table.text(self._column)
        self._cells = {name: table.text(name) for name in table.columns if name}

    def run(self, source: StudyRetriever, each: Map, advance: Callable[[], object]) -> Summary:
        """Fetch what earlier runs did not, and write the sheet."""
        cases: dict[int, CollectedCase] = {}
        problems: list[tuple[int, str]] = []
        with ThreadPoolExecutor(1) as exporter:
            # By staying a row ahead, one case is fetched while the one before it is exported.
            ahead = pairwise(
                chain(self._begin_all(source, exporter, each), [Future[CollectedCase]()])
            )
            for row, (outcome, _) in enumerate(ahead):
                try:
                    cases[row] = outcome.result()
                except _ROW_ERRORS as error:
                    problems.append((int(self._table.lines[row]), str(error)))
                advance()
        distinct = {study: case for case in cases.values() for study in case.studies[:1]}.values()
        return Summary(
            studies=sum(len(case.studies) for case in distinct),
            problems=problems,
            dropped_columns=self._write_sheet(cases),
            left_out=sum((Counter(case.left_out) for case in distinct), Counter()),
        )

    def _record_path(self, accession: str) -> Path:
        return self._out / ".progress" / f"{self._key.token('accession', accession)}.json"

    def _earlier(self, accession: str) -> CollectedCase | None:
        if not (path := self._record_path(accession)).exists():
            return None
        case = CollectedCase(**json.loads(path.read_bytes()))
        return case if all((self._out / study).is_dir() for study in case.studies) else None

    def _begin_all(
        self, source: StudyRetriever, exporter: Executor, each: Map
    ) -> Iterator[Future[CollectedCase]]:
        """For each row, once its studies are fetched. `exporter` does the rest."""
        begun: dict[str, Future[CollectedCase]] = {}
        failures = 0
        for accession in self._accessions:
            outcome = Future[CollectedCase]()
            try:
                if accession in begun:
                    outcome = begun[accession]
                elif case := self._earlier(accession):
                    outcome.set_result(case)
                elif failures >= FAILURES_IN_A_ROW:
                    raise TryAgainError("Not tried, as the PACS keeps failing.")
                else:
                    outcome = begun[accession] = self._begin(source, accession, exporter, each)
                    failures = 0
            except _ROW_ERRORS as error:
                failures += isinstance(error, TryAgainError)
                outcome.set_exception(error)
            yield outcome

    def _begin(
        self, source: StudyRetriever, accession: str, exporter: Executor, each: Map
    ) -> Future[CollectedCase]:
        if not accession:
            raise InputError("The accession number is empty.")
        found = source.archive.find_studies(accession_number=accession)
        if not found:
            hint = " A spreadsheet has rounded it." if re.search(r"\dE\+\d", accession) else ""
            raise InputError(f"No study has that accession number.{hint}")
        if len({self._key.patient(study.patient, study.uid) for study in found}) > 1:
            raise InputError("Studies of different patients have that accession number.")
        with ExitStack() as erasing:
            files = {one.uid: erasing.enter_context(source.study_files(one.uid)) for one in found}
            return exporter.submit(self._export, each, accession, found, files, erasing.pop_all())

    def _export(
        self,
        each: Map,
        accession: str,
        found: Sequence[FoundStudy],
        files: dict[str, Fetched],
        erasing: ExitStack,
    ) -> CollectedCase:
        studies, left_out = [], Counter[str]()
        with erasing:
            for study in sorted(found, key=lambda study: study.uid):
                pseudonymiser = Pseudonymiser(self._key, study.patient, study.uid)
                folder = self._out / pseudonymiser.study_id
                export = pseudonymiser.export(files[study.uid].paths, folder, each)
                studies += [pseudonymiser.study_id] * bool(export.objects)
                left_out += export.left_out + files[study.uid].left_out
        if not studies:
            raise InputError("The study has no CT or MR scan and no outline.")
        case = CollectedCase(
            studies, pseudonymiser.patient_id, self._telling(accession, found), left_out
        )
        write_durably(self._record_path(accession), json.dumps(vars(case)).encode())
        return case

    def _telling(self, accession: str, found: Sequence[FoundStudy]) -> list[str]:
        patient = found[0].patient
        secrets = {
            accession,
            patient.id,
            found[0].uid,
            *patient.name.replace("=", "^").split("^")[:2],
        }
        words = [re.escape(secret) for secret in secrets if len(secret) > 2]
        pattern = re.compile(rf"(?<![^\W_])({'|'.join(words)})(?![^\W_])", re.IGNORECASE)
        rows = [row for row, other in enumerate(self._accessions) if other == accession]
        return [
            name
            for name, cells in self._cells.items()
            if any(pattern.search(cells[r]) for r in rows)
        ]

    def _write_sheet(self, cases: dict[int, CollectedCase]) -> list[str]:
        """Returns the columns that were not carried over."""
        telling = {name for case in cases.values() for name in case.telling_columns}
        others = [name for name in self._cells if name != self._column]
        dropped = [n for n in others if n in telling or _PERSONAL_COLUMN.fullmatch(normal_word(n))]
        carried = [name for name in others if name not in dropped]
        write_table(
            self._out / SHEET_NAME,
            ["study", "patient_id", *carried],
            (
                [study, case.patient_id, *(self._cells[name][row] for name in carried)]
                for row, case in cases.items()
                for study in case.studies
            ),
        )
        return dropped
