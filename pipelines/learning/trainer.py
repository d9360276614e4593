"""What `coread train`, `evaluate`, `score` and `models activate` ask of a pipeline."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, JsonValue, TypeAdapter

from pipelines.errors import InputError
from pipelines.findings import Provenance
from pipelines.learning.bundle import Bundle
from pipelines.learning.card import Card
from pipelines.learning.report import Report
from pipelines.tables import Table

if TYPE_CHECKING:
    from pipelines.imaging.classify.overrides import KindOverride

Progress = Callable[[str, int, int], None]
"""Told a stage's name, the steps done and the steps in all."""


class Options(BaseModel):
    """A pipeline's own options. The field `max_depth` becomes `--max-depth`, with its description
    as help. A tuple is typed with commas, and a bool as `--flag` or `--no-flag`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


OptionsT = TypeVar("OptionsT", bound=Options)


@dataclass(frozen=True)
class Unusable:
    """A case that was left out, and why."""

    line: int
    """In the sheet. It stands for the case, since reports hold no ids."""
    reason: str
    detail: str = ""
    """For the terminal alone, since it may name files."""


@dataclass(frozen=True, kw_only=True)
class Task(Generic[OptionsT]):
    """One run of a command."""

    data: Path
    options: OptionsT
    label: str | None = None
    """The column's name. None, here and below, means whichever of the usual names is there."""
    site: str | None = None
    id: str | None = None
    tiles: Path | None = None
    seed: int = 0
    cache: Path | None = None
    """Where measured features are kept between runs."""
    save_features: Path | None = None
    """A table to write the usable cases' features to."""
    series_kinds: Sequence[KindOverride] = ()
    """The site's corrections, so that training reads a series as the service does."""
    progress: Progress = lambda stage, done, total: None
    left_out: Callable[[Unusable], None] = lambda case: None
    """Told of each case that is not used, so that none is dropped silently."""

    def recording(self) -> tuple[Task[OptionsT], list[Unusable]]:
        """The same task, and a list that fills with the cases it leaves out."""
        cases: list[Unusable] = []

        def left_out(case: Unusable) -> None:
            cases.append(case)
            self.left_out(case)

        return replace(self, left_out=left_out), cases


@dataclass(frozen=True)
class Assessment:
    """What `coread evaluate` writes."""

    metrics: Mapping[str, Any]
    """`metrics.json`, with `auc` or `accuracy` at its top level. NumPy values are welcome."""
    report: Report
    predictions: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """`predictions.csv`, by column: each case's answer from a model that had not seen it."""
    left_out: Sequence[Unusable] = ()


@dataclass(frozen=True)
class Scores:
    """The table that `coread score` writes."""

    id_column: str
    ids: Sequence[str]
    columns: Mapping[str, Any]
    """`score` first, then any others; each has a value for every id."""

    @classmethod
    def of(
        cls,
        table: Table,
        id_column: str | None,
        names: Sequence[str],
        scored: Mapping[int, Mapping[str, Any]],
        left_out: Iterable[Unusable],
    ) -> Scores:
        """`scored` goes by row. A row left out keeps its place, with its reason as `note`."""
        reasons, lines = {case.line: case.reason for case in left_out}, table.lines.tolist()
        rows = [scored.get(row, {"note": reasons.get(line)}) for row, line in enumerate(lines)]
        columns = {name: [row.get(name) for row in rows] for name in names}
        if id_column:
            return cls(id_column, table.text(id_column), columns)
        return cls("line", list(map(str, lines)), columns)


class Trainer(ABC, Generic[OptionsT]):
    """A pipeline's side of training, evaluation, scoring and activation. See `CohortTrainer`.

    Activation and `--help` make one too, so its module imports heavy libraries late.
    """

    options_type: type[OptionsT]
    min_cases_per_class: ClassVar[int] = 10

    @abstractmethod
    def preprocessing(self) -> Mapping[str, Any]:
        """JSON that names how the service makes this pipeline's model inputs from images."""

    @abstractmethod
    def check(self, task: Task[OptionsT]) -> Mapping[str, int]:
        """The dry run: tell `task.left_out` of unusable cases, and count the rest by class."""

    @abstractmethod
    def train(self, task: Task[OptionsT]) -> Bundle:
        """Fit on every usable case, with held-out performance on the card."""

    @abstractmethod
    def evaluate(self, task: Task[OptionsT]) -> Assessment:
        """Cross-validate, with everything fitted inside the folds."""

    def score(self, task: Task[OptionsT], bundle: Bundle) -> Scores:
        """Score each row of `task.data`. Call `refuse_patients` first."""
        raise InputError(f"The {bundle.card.pipeline} pipeline scores studies: use coread analyze")

    def why_not_activate(self, bundle: Bundle) -> list[str]:
        """Every reason why the service must not use this bundle."""
        if reasons := self._faults_of_card(bundle.card):
            return reasons
        try:
            self.require_servable(bundle)
        except InputError as error:
            return [str(error)]
        return []

    def require_servable(self, bundle: Bundle) -> None:
        """Raise `InputError` if the pipeline cannot run this bundle, whatever its card says."""

    def require_preprocessing(self, card: Card) -> None:
        """Raise `InputError` unless the model's inputs were made as the service makes them."""
        if reasons := self._faults_of_preprocessing(card):
            raise InputError(f"{card.name} cannot be applied to these cases: {reasons[0]}")

    def _faults_of_preprocessing(self, card: Card) -> list[str]:
        # Through JSON, as the card's own went, so that tuples equal lists.
        json = TypeAdapter(dict[str, JsonValue])
        ours = json.validate_json(TypeAdapter(Any).dump_json(dict(self.preprocessing())))
        theirs = card.preprocessing
        if differing := sorted(key for key in ours | theirs if ours.get(key) != theirs.get(key)):
            return [f"its preprocessing differs from the service's in {', '.join(differing)}"]
        return []

    def _faults_of_card(self, card: Card) -> list[str]:
        reasons = self._faults_of_preprocessing(card)
        if card.provenance is Provenance.RULE:
            return reasons if card.sources else [*reasons, "its rule values cite no source"]
        fewest = self.min_cases_per_class
        if len(card.class_counts) < 2:
            reasons.append("its card counts fewer than two classes")
        reasons += [
            f"it has {count} cases of {name}, and each class needs {fewest}"
            for name, count in card.class_counts.items()
            if count < fewest
        ]
        if not card.performance:
            reasons.append("its card has no held-out performance")
        elif not card.performance[0].beats_chance:
            reasons.append(f"its held-out {card.performance[0]} is no better than chance")
        return reasons


def refuse_patients(bundle: Bundle, table: Table, phantom_rows: Sequence[bool] = ()) -> None:
    """Stop a phantom model from scoring a table unless every row is a phantom's.

    `phantom_rows` replaces the table's own marks where its rows name studies, which carry theirs.
    """
    marks = list(phantom_rows) or table.phantom_rows().tolist()
    if not bundle.may_score(is_phantom=all(marks)):
        raise InputError(
            f"{bundle.card.name} is a phantom model, which never scores a patient, and line "
            f"{table.lines[marks.index(False)]} of {table.path.name} has no phantom marker"
        )
