"""The usable cases of a sheet: their classes, sites and patients, and the card of a model fitted
on them."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from itertools import compress
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from pipelines.arrays import Flags, Floats, Indices
from pipelines.errors import InputError
from pipelines.findings import Provenance
from pipelines.learning.bundle import Bundle
from pipelines.learning.card import Card, TrainingPatients, summarise_features
from pipelines.learning.sheet import ID_COLUMNS, Case, Sheet, measure_cases, read_sheet
from pipelines.learning.splits import Split, grouped_folds, patient_groups
from pipelines.learning.trainer import Task
from pipelines.tables import PHANTOM_COLUMN, Table, write_table

if TYPE_CHECKING:
    from pipelines.imaging.study import Study

T = TypeVar("T")
U = TypeVar("U")

TRAINING_CASES = "training_cases"
"""The bundle's array of `Cohort.fingerprints`. Bundles of coread 0.1 lack it."""

_FEWEST_TELLING_VALUES = 10
"""Fewer could be the same in two patients."""


@dataclass(frozen=True)
class Example(Generic[T]):
    """What was measured for one case, with its row in the sheet, its class and whose it is."""

    row: int
    label: str
    data: T
    is_phantom: bool
    holds_phantom: bool
    patient_id: str = ""
    """As in the images."""
    study_uid: str = ""

    @classmethod
    def of(cls, case: Case, data: T, *studies: Study) -> Example[T]:
        if len({study.patient.id for study in studies}) > 1:
            raise InputError("its studies are of different patients")
        marks = all(s.is_phantom for s in studies), any(s.holds_phantom for s in studies)
        return cls(case.row, case.label, data, *marks, studies[0].patient.id, studies[0].uid)

    def holding(self, data: U, label: str | None = None) -> Example[U]:
        """The same case with other data, or one part of it with a class of its own."""
        same: Example[Any] = self
        return replace(same, data=data, label=label or self.label)


@dataclass(frozen=True, kw_only=True, eq=False)
class Cohort:
    """Labelled cases to fit on or to score. Every array and list has a row for each case.

    A pipeline that keeps more about its cases adds fields in a subclass.
    """

    classes: tuple[str, ...]
    """Of two, the first is the positive one."""
    rows: Indices
    """In the sheet, where several cases may share one."""
    lines: Indices
    """Of those rows in the file. A line stands for its case wherever no id may."""
    labels: NDArray[np.str_]
    sites: NDArray[np.str_]
    patients: Indices
    """A number for each case's patient."""
    ids: NDArray[np.str_]
    """(cases, kinds): every id that the patient goes by."""
    is_phantom: Flags
    holds_phantom: bool
    """Whether any case is marked, if only in part."""
    used: Flags
    """The cases that a model is fitted on, and so those that are counted."""
    names: tuple[str, ...]
    values: Floats
    """(cases, names): the features, if the model reads a fixed set."""

    @classmethod
    def of(
        cls,
        sheet: Sheet,
        examples: Sequence[Example[Any]],
        classes: Sequence[str],
        names: Sequence[str] = (),
        **columns: Any,
    ) -> Self:
        """With `names`, each example's data are those features. `columns` are further fields."""
        table, count = sheet.table, len(examples)
        rows = np.array([one.row for one in examples], np.intp)
        # Any id that two rows share makes them one patient, whichever column --id names.
        others = map(table.text, filter(None, map(table.find, ID_COLUMNS)))
        ids = [np.array(column)[rows] for column in (sheet.ids(), *others)]
        in_images = [one.patient_id for one in examples]
        # Some anonymisers give every patient the same id.
        if not sheet.id or len(set(in_images)) > 1:
            ids.append(np.array(in_images, str))
        studies = [one.study_uid or str(one.row) for one in examples]
        values = np.array([one.data for one in examples] if names else [], float)
        return cls(
            classes=tuple(classes),
            rows=rows,
            lines=table.lines[rows],
            labels=np.array([one.label for one in examples], str),
            patients=patient_groups(studies, *(column.tolist() for column in ids)),
            ids=np.column_stack(ids),
            is_phantom=np.array([one.is_phantom for one in examples], bool),
            holds_phantom=any(one.holds_phantom for one in examples),
            names=tuple(names),
            values=values.reshape(count, len(names)),
            **{"sites": np.array(sheet.sites())[rows], "used": np.ones(count, bool)} | columns,
        )

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: Indices | Flags) -> Self:
        index, taken = np.arange(len(self))[rows], dict[str, Any]()
        for name in (field.name for field in fields(self)):
            if isinstance(part := getattr(self, name), np.ndarray):
                taken[name] = part[index]
            elif isinstance(part, list):
                taken[name] = [part[row] for row in index]
        return replace(self, **taken)

    @property
    def is_positive(self) -> Flags:
        return np.asarray(self.labels == self.classes[0])

    @property
    def targets(self) -> Indices:
        """Each case's place in `classes`."""
        return np.asarray((self.labels[:, None] == np.array(self.classes)).argmax(axis=1))

    @property
    def class_counts(self) -> dict[str, int]:
        return {name: int((self.labels[self.used] == name).sum()) for name in self.classes}

    @property
    def patient_count(self) -> int:
        return len(np.unique(self.patients[self.used]))

    @property
    def parts(self) -> Indices | None:
        """Each case's number within its row, from 1; None if every row is one case."""
        _, first, row_of = np.unique(self.rows, return_index=True, return_inverse=True)
        return None if len(first) == len(self) else np.arange(len(self)) - first[row_of] + 1

    def features(self) -> tuple[Indices, dict[str, NDArray[Any]]]:
        """What was measured, by column, and the case that each row of it belongs to."""
        return np.arange(len(self)), dict(zip(self.names, self.values.T, strict=True))

    def measurements(self) -> Iterable[NDArray[Any]]:
        """Each case's own numbers, whatever the run's seed and options."""
        return self.values

    def fingerprints(self) -> NDArray[np.uint64] | None:
        """A digest of each case's measurements: 0 where they are too few to tell patients apart,
        and None if that is so for all."""

        def digest(values: NDArray[Any]) -> int:
            if len(np.unique(values)) < _FEWEST_TELLING_VALUES:
                return 0
            content = np.nan_to_num(values.clip(-1e30, 1e30)).astype("<f4").tobytes()
            return int.from_bytes(hashlib.sha256(content).digest()[:8])

        prints = np.array(list(map(digest, self.measurements())), np.uint64)
        return prints if prints.any() else None

    def seen_by(self, bundle: Bundle) -> Flags:
        """Which cases were measured exactly as one of a model's training cases was."""
        if TRAINING_CASES not in bundle.arrays or (prints := self.fingerprints()) is None:
            return np.zeros(len(self), bool)
        return np.isin(prints, bundle.array(TRAINING_CASES))

    def saved_for(self, task: Task[Any]) -> Self:
        """Write the features if the task asks for them, and return the cohort."""
        if task.save_features is None or not len(self):
            return self
        cases, features = self.features()
        if not features:
            raise InputError("--save-features has nothing to write: these cases have no features")
        # No id is written. Numbering from 1 would make two cohorts seem to share their patients.
        prints, firsts = self.fingerprints(), np.unique(self.patients, return_index=True)[1]
        tag = hashlib.sha256((self.ids if prints is None else prints).tobytes()).hexdigest()[:8]
        numbers = firsts.argsort().argsort()[np.unique(self.patients, return_inverse=True)[1]]
        known = {
            "coread_line": self.lines,
            "coread_part": self.parts,
            "patient_id": np.char.add(f"{tag}-patient-", (numbers + 1).astype(str)),
            "label": self.labels,
            "site": self.sites if all(self.sites) else None,
            # Cases that are marked only in part must still make a phantom model.
            PHANTOM_COLUMN: self.is_phantom | (self.holds_phantom and not self.is_phantom.any()),
        }
        columns = {name: one[cases] for name, one in known.items() if one is not None} | features
        rows = zip(*(column.tolist() for column in columns.values()), strict=True)
        write_table(task.save_features, list(columns), rows)
        return self

    def with_classes_present(self) -> Self:
        """The same cases, without the classes that none of them has."""
        return replace(self, classes=tuple(compress(self.classes, self.class_counts.values())))

    def require_patients(self) -> None:
        """Raise `InputError` unless every class has patients both to fit on and to test on."""
        if len(self.classes) < 2:
            raise InputError("The usable cases are of fewer than two classes")
        for name in self.classes:
            if (count := len(np.unique(self.patients[self.used & (self.labels == name)]))) < 2:
                usable = " and ".join(f"{n} {label}" for label, n in self.class_counts.items())
                raise InputError(
                    f"{usable} cases are usable. Every class needs at least two patients, and "
                    f"{name} has {count}"
                )

    def folds(self, count: int, seed: int) -> list[Split]:
        """Cross-validation by patient, with each class spread evenly."""
        return grouped_folds(self.labels, self.patients, folds=count, seed=seed)

    def held_out(self, predict: Callable[[Self, Self], Floats], folds: int, seed: int) -> Floats:
        """What `predict(train, test)` says of each case in the fold that tests it."""
        splits = self.folds(folds, seed)
        answers = [predict(self.take(train), self.take(test)) for train, test in splits]
        return np.concatenate(answers)[np.concatenate([test for _, test in splits]).argsort()]

    def card(self, **described: Any) -> Card:
        """The card of a model fitted on these cases. `described` gives the rest of its fields."""
        counts = self.class_counts
        known = {
            "provenance": Provenance.PHANTOM if self.holds_phantom else Provenance.SITE_DATA,
            "cases": sum(counts.values()),
            "patients": self.patient_count,
            "class_counts": counts,
            "prevalence": self.is_positive[self.used].mean() if len(counts) == 2 else None,
            "reference": summarise_features(self.names, self.values[self.used]),
            "training_patients": TrainingPatients.of(self.ids.ravel().tolist()),
        }
        return Card.model_validate(known | described)


def table_examples(
    table: Table, labels: Sequence[str], values: Floats, rows: Iterable[int]
) -> list[Example[Floats]]:
    """Make an example of each of `rows` in a table of features, with the table's phantom marks."""
    marks = table.phantom_rows().tolist()
    return [Example(row, labels[row], values[row], marks[row], marks[row]) for row in rows]


def measure_cohort(
    task: Task[Any], labels: Mapping[str, str], features: Callable[[Study], Mapping[str, float]]
) -> Cohort:
    """Read a sheet with a study in each row, and measure the `features` of each.

    `labels` maps each accepted spelling to its class. A study for which `features` raises
    `InputError` is left out.
    """

    def measure(case: Case) -> Example[Mapping[str, float]]:
        study = case.study()
        return Example.of(case, features(study), study)

    sheet = read_sheet(task)
    found = measure_cases(measure, sheet.cases(labels), task, threads=True)
    names = list(found[0].data) if found else []
    examples = [one.holding([one.data[name] for name in names]) for one in found]
    return Cohort.of(sheet, examples, list(dict.fromkeys(labels.values())), names)
