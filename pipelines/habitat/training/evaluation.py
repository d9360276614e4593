"""Cross-validation of voxel classifiers, holding out regions or whole patients."""

from __future__ import annotations

import time
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from pipelines.habitat.habitats import NOVEL, OUTSIDE
from pipelines.habitat.training.cohort import HabitatCohort
from pipelines.habitat.training.fitting import METHODS, Array
from pipelines.learning.splits import Split, grouped_folds
from pipelines.learning.trainer import Progress
from pipelines.parallel import map_cores

NOVEL_REGIONS = 15
_MAX_FITTED = 3000
"""Voxels, the most that the paper trained on. More would only slow the kernel methods."""
_MAX_TESTED = 5000
_INNER_FOLDS = 3


@dataclass(frozen=True, eq=False)
class Regions:
    """The drawn regions, then synthetic ones that fill the cube evenly and stand for `novel`."""

    features: Sequence[Array]
    classes: Array
    patients: Array

    @classmethod
    def of(cls, cohort: HabitatCohort, *, voxels: int, seed: int) -> Regions:
        random = np.random.default_rng(seed)
        features = [random.permutation(one)[:voxels] for one in cohort.voxels]
        features += list(random.uniform(0, 1, (NOVEL_REGIONS, voxels, 3)))
        classes = cohort.targets.tolist() + [NOVEL] * NOVEL_REGIONS
        strangers = cohort.patients.max() + 1 + np.arange(NOVEL_REGIONS)
        patients = np.concatenate([cohort.patients, strangers])
        return cls([part.astype(float) for part in features], np.array(classes), patients)

    def voxels(self, regions: Array, most: int) -> tuple[Array, Array, Array]:
        """The features, class and region of up to about `most` voxels."""
        parts = [self.features[region][: max(most // len(regions), 1)] for region in regions]
        owners = np.repeat(regions, list(map(len, parts)))
        return np.concatenate(parts), self.classes[owners], owners

    def patient_folds(self, among: Array, folds: int, seed: int) -> list[Split]:
        splits = grouped_folds(self.classes[among], self.patients[among], folds=folds, seed=seed)
        return [(among[fit], among[test]) for fit, test in splits]


@dataclass(frozen=True)
class SplitResult:
    """One classifier with one setting on one split."""

    value: Any
    calls: Array
    """(regions tested, classes): how many of each region's voxels were called what."""
    tested: Array
    accuracy: float
    fit_ms: float
    predict_ms: float


def region_cycles(regions: Regions, cycles: int, seed: int) -> tuple[list[Split], int]:
    """Splits that each hold out one region of every class, and how many of them there could be."""
    pools = [np.flatnonzero(regions.classes == code) for code in range(OUTSIDE)]
    sizes = list(map(len, pools[:NOVEL]))
    possible, everything = int(np.prod(sizes)), np.arange(len(regions.classes))
    chosen = np.random.default_rng(seed).choice(possible, min(cycles, possible), replace=False)
    splits = []
    for number, picks in enumerate(np.transpose(np.unravel_index(chosen, sizes))):
        held = np.array(
            [p[i] for p, i in zip(pools, (*picks, number % NOVEL_REGIONS), strict=True)]
        )
        splits.append((np.setdiff1d(everything, held), held))
    return splits, possible


def sweep_cycles(
    regions: Regions, names: Sequence[str], splits: Sequence[Split], seed: int, progress: Progress
) -> dict[str, list[list[SplitResult]]]:
    """For each method and each value of its sweep, a trial on every split."""
    work = partial(_sweep_all, regions, names, seed)
    done = map_cores(work, splits, stage="Holding out regions", progress=progress)
    return {name: list(map(list, zip(*(one[name] for one in done), strict=True))) for name in names}


def nested_folds(
    regions: Regions, names: Sequence[str], folds: int, seed: int, progress: Progress
) -> dict[str, list[SplitResult]]:
    """A trial for each fold of patients, with its setting chosen among the other patients."""
    splits = regions.patient_folds(np.arange(len(regions.classes)), folds, seed)
    jobs = [(name, split) for name in names for split in splits]
    work = partial(_nested, regions, seed)
    if all(len(METHODS[name].sweep) == 1 for name in names):
        done = list(map(work, jobs))
    else:
        done = map_cores(work, jobs, stage="Holding out patients", progress=progress)
    return {name: done[at * len(splits) :][: len(splits)] for at, name in enumerate(names)}


def best_of(sweep: Sequence[Sequence[SplitResult]]) -> Sequence[SplitResult]:
    """The setting with the best median accuracy; the mean settles ties."""
    scores = [[trial.accuracy for trial in trials] for trials in sweep]
    return sweep[
        max(range(len(sweep)), key=lambda at: (np.median(scores[at]), np.mean(scores[at])))
    ]


def _sweep_all(
    regions: Regions, names: Sequence[str], seed: int, split: Split
) -> dict[str, list[SplitResult]]:
    return {
        name: [_trial(regions, name, value, split, seed) for value in METHODS[name].sweep]
        for name in names
    }


def _nested(regions: Regions, seed: int, job: tuple[str, Split]) -> SplitResult:
    name, split = job
    values = METHODS[name].sweep
    value = values[len(values) // 2]
    if len(values) > 1 and _fewest_patients(regions, split[0]) >= 2:
        inner = regions.patient_folds(split[0], _INNER_FOLDS, seed)
        sweep = [[_trial(regions, name, one, fold, seed) for fold in inner] for one in values]
        value = best_of(sweep)[0].value
    return _trial(regions, name, value, split, seed)


def _fewest_patients(regions: Regions, among: Array) -> int:
    classes, patients = regions.classes[among], regions.patients[among]
    return min(len(set(patients[classes == code])) for code in range(OUTSIDE))


def _trial(regions: Regions, name: str, value: Any, split: Split, seed: int) -> SplitResult:
    from sklearn.exceptions import ConvergenceWarning

    features, classes, _ = regions.voxels(split[0], _MAX_FITTED)
    unseen, truth, owners = regions.voxels(split[1], _MAX_TESTED)
    model = METHODS[name].make(min(value, len(features)) if name == "knn" else value, seed)
    start = time.perf_counter()
    with warnings.catch_warnings():
        # The ends of a sweep are meant to fit badly.
        warnings.simplefilter("ignore", ConvergenceWarning)
        model.fit(features, classes)
    fitted = time.perf_counter()
    called = model.predict(unseen)
    end = time.perf_counter()
    calls = np.array([np.bincount(called[owners == one], minlength=OUTSIDE) for one in split[1]])
    accuracy = float(np.mean(called == truth))
    return SplitResult(
        value, calls, split[1], accuracy, 1e3 * (fitted - start), 1e3 * (end - fitted)
    )


@dataclass(frozen=True, eq=False)
class ConfusionCounts:
    """The calls of several trials, a row for each region tested."""

    calls: Array
    classes: Array
    patients: Array

    @classmethod
    def of(cls, regions: Regions, trials: Sequence[SplitResult]) -> ConfusionCounts:
        tested = np.concatenate([trial.tested for trial in trials])
        calls = np.concatenate([trial.calls for trial in trials])
        return cls(calls, regions.classes[tested], regions.patients[tested])

    def drawn(self) -> ConfusionCounts:
        """Without the synthetic regions."""
        real = self.classes != NOVEL
        return ConfusionCounts(self.calls[real], self.classes[real], self.patients[real])

    def confusion(self, rows: Array | slice = slice(None)) -> Array:
        return np.asarray(np.eye(OUTSIDE, dtype=int)[self.classes[rows]].T @ self.calls[rows])

    def accuracy(self, rows: Array | slice = slice(None)) -> float:
        counts = self.confusion(rows)
        return float(np.trace(counts) / counts.sum())

    def by_class(self, rows: Array | slice = slice(None)) -> Array:
        """NaN for a class with no region."""
        counts = self.confusion(rows)
        return np.asarray(
            np.diag(counts) / np.where(counts.any(axis=1), counts.sum(axis=1), np.nan)
        )

    def balanced_accuracy(self, rows: Array | slice = slice(None)) -> float:
        return float(np.nanmean(self.by_class(rows)))
