"""What a model says of each case of a cohort, and the table that an evaluation writes of it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipelines.arrays import Flags, Floats
from pipelines.learning.cohort import Cohort


@dataclass(frozen=True, kw_only=True, eq=False)
class Predictions:
    """A model's answers. Every array has an entry for each case, NaN or empty without an answer."""

    probabilities: Mapping[str, Floats] = field(default_factory=dict)
    """By class. Of two classes, the positive one is enough."""
    scores: Floats | None = None
    """What ranks the positive class first, for a model whose output is no probability."""
    called: NDArray[np.str_] | None = None
    """None for a model that names no class. An answer that is no class counts as wrong."""
    withheld: NDArray[np.str_] | None = None
    """Why a case has no answer, as a sentence."""
    columns: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    """Anything else for the table, such as a baseline's answer."""

    @classmethod
    def binary(
        cls, classes: Sequence[str], positive: Floats, threshold: float = 0.5
    ) -> Predictions:
        """From the probability of the first of two classes."""
        called = np.where(positive >= threshold, *classes)
        return cls(
            probabilities={classes[0]: positive}, called=np.where(np.isnan(positive), "", called)
        )

    @classmethod
    def likeliest(cls, classes: Sequence[str], probabilities: Floats) -> Predictions:
        """From (cases, classes), calling the most probable class."""
        called = np.array(classes)[probabilities.argmax(axis=1)]
        return cls(
            probabilities=dict(zip(classes, probabilities.T, strict=True)),
            called=np.where(np.isnan(probabilities[:, 0]), "", called),
        )

    @property
    def answered(self) -> Flags:
        if self.called is not None:
            return np.asarray(self.called != "")
        ranked = next(iter(self.probabilities.values())) if self.scores is None else self.scores
        return np.asarray(~np.isnan(ranked))

    def take(self, rows: Flags) -> Predictions:
        return replace(
            self,
            probabilities={name: values[rows] for name, values in self.probabilities.items()},
            scores=None if self.scores is None else self.scores[rows],
            called=None if self.called is None else self.called[rows],
            withheld=None if self.withheld is None else self.withheld[rows],
            columns={name: values[rows] for name, values in self.columns.items()},
        )

    def table(self, cohort: Cohort) -> dict[str, list[Any]]:
        """By column. A case goes by its line in the sheet, since reports hold no ids."""
        columns = {
            "line": cohort.lines,
            "part": cohort.parts,
            "site": cohort.sites if len(set(cohort.sites)) > 1 else None,
            "label": cohort.labels,
            "class": self.called,
            "score": self.scores,
            **{f"probability_{name}": values for name, values in self.probabilities.items()},
            **self.columns,
            "note": self.withheld,
        }
        return {name: values.tolist() for name, values in columns.items() if values is not None}
