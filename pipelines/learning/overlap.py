"""Finds the cases of a new cohort that a model was trained on, though its bundle holds no id."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pipelines.arrays import Flags
from pipelines.learning.bundle import Bundle
from pipelines.learning.cohort import TRAINING_CASES, Cohort
from pipelines.wording import counted


def remembering(bundle: Bundle, cohort: Cohort) -> Bundle:
    """The bundle with what recognises its training cases under other ids."""
    if (prints := cohort.fingerprints()) is None:
        return bundle
    return replace(bundle, arrays={**bundle.arrays, TRAINING_CASES: np.unique(prints[prints > 0])})


@dataclass(frozen=True, eq=False)
class Overlap:
    """Which cases are of a model's training patients, as far as can be told."""

    by_id: Flags
    by_content: Flags
    """The very cases that it was trained on, whatever their patients' ids."""
    found: Flags
    """Those, and the other cases of their patients."""
    why_unsure: str
    """Why ids could not rule it out for every case; empty if they could."""

    @classmethod
    def of(cls, bundle: Bundle, cohort: Cohort) -> Overlap:
        known = bundle.card.training_patients
        # Folds treat ids that differ only in letter case as one patient's, and so does this.
        seen = [
            one
            for one in np.unique(cohort.ids).tolist()
            if one and any(form in known for form in {one, one.upper(), one.lower()})
        ]
        by_id = np.asarray(np.isin(cohort.ids, seen).any(axis=1))
        by_content = cohort.seen_by(bundle)
        found = np.isin(cohort.patients, cohort.patients[by_id | by_content])
        unnamed = int((cohort.ids == "").all(axis=1).sum())
        if not known.hashes:
            why_unsure = "the bundle holds no record of its training patients' ids"
        else:
            why_unsure = f"the sheet names no patient for {counted(unnamed, 'case')}" * (
                unnamed > 0
            )
        return cls(by_id, by_content, found, why_unsure)

    def as_json(self, cohort: Cohort) -> dict[str, Any]:
        def lines(cases: Flags) -> list[int]:
            return list(np.unique(cohort.lines[cases]).tolist())

        return {
            "can_tell": not self.why_unsure,
            "reason": self.why_unsure or None,
            "patients": len(np.unique(cohort.patients[self.found])),
            "cases": int(self.found.sum()),
            "lines": lines(self.found),
            "lines_by_id": lines(self.by_id),
            "lines_by_content": lines(self.by_content),
        }
