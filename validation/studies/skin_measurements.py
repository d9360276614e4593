"""Skin: ranking from measurements.

The table learners are refitted in five folds by patient, and with each hospital held out, on
lesions of 2.5 mm and over. pAUC is the area above 80% sensitivity, from 0.02 (chance) to 0.2. NNT
is the number flagged for each cancer found, at a prevalence of 0.098%. The figures are somewhat
optimistic, because about 130 designs (pAUC 0.125 to 0.154) were compared on these lesions.
"""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from pipelines.learning.metrics import auc, bootstrap
from pipelines.learning.trainer import Task
from pipelines.skin.model import InputMix
from pipelines.skin.training.cohort import read_cohort
from pipelines.skin.training.metrics import number_needed_to_triage, partial_auc
from pipelines.skin.training.options import SkinOptions
from pipelines.skin.training.stacking import Stacker
from recipes.skin import SEED
from testbed import DATA
from validation.figures import SLICE_3D, Figure, Used

_WITH_DEMOGRAPHICS = InputMix.MEASUREMENTS | InputMix.DEMOGRAPHICS
_HOSPITALS = ("ACEMID", "Athens", "Queensland", "Memorial Sloan Kettering")


def run() -> Iterator[Figure]:
    with TemporaryDirectory() as scratch:
        table, options = DATA / "skin" / "lesions.csv", SkinOptions(context=False)
        task = Task(data=table, options=options, seed=SEED, cache=Path(scratch))
        stacker = Stacker(read_cohort(task), task)
        by_patient = stacker.held_out(stacker.folds, "By patient")
        by_hospital = stacker.held_out([*stacker.hospitals.values()], "By hospital")
    cohort = stacker.cohort

    def figure(
        what: str, logits: np.ndarray, rows: np.ndarray, metric: Callable = partial_auc, spec=".3f"
    ) -> Figure:
        truth, scores, patients = cohort.truth[rows], logits[rows], cohort.patients[rows]

        def of(drawn: np.ndarray) -> float:
            return metric(truth[drawn], scores[drawn]) if truth[drawn].any() else np.nan

        what = f"{what} ({len(truth):,} lesions, {truth.sum()} cancers)"
        estimate = bootstrap(of, patients, seed=SEED)
        return Figure(what, estimate, SLICE_3D, len(np.unique(patients)), Used.YES, spec)

    logits, rows = by_patient[_WITH_DEMOGRAPHICS], stacker.rows(_WITH_DEMOGRAPHICS)
    yield figure("pAUC, with age, sex and site", logits, rows)
    alone = InputMix.MEASUREMENTS
    yield figure("pAUC, without them", by_patient[alone], stacker.rows(alone))
    yield figure("pAUC for melanoma", logits, rows & (cohort.is_melanoma | ~cohort.truth))
    yield figure("AUC", logits, rows, lambda *scored: auc(*scored).value)
    for sensitivity in (0.8, 0.9):
        needed = partial(number_needed_to_triage, sensitivity, prevalence=stacker.prevalence)
        yield figure(f"NNT at {sensitivity:.0%} sensitivity", logits, rows, needed, ".0f")
    logits, hospitals = by_hospital[_WITH_DEMOGRAPHICS], np.array(cohort.sites)
    yield figure("pAUC at unseen hospitals, pooled", logits, rows & (hospitals != ""))
    for name in stacker.hospitals:
        short = next((word for word in _HOSPITALS if word in name), name)
        yield figure(f"pAUC with {short} held out", logits, rows & (hospitals == name))
