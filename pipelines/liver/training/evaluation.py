"""Compares architectures over resampled patients. Nothing in a round has seen its test rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from pipelines.arrays import Flags, Floats, Indices
from pipelines.errors import InputError
from pipelines.learning import Cohort, Task
from pipelines.learning.metrics import Estimate, bootstrap
from pipelines.learning.splits import resample_patients
from pipelines.liver.ensemble.design import VOTINGS, Architecture, EnsembleDesign, Voting
from pipelines.liver.ensemble.voting import VotingEnsemble
from pipelines.liver.model import family_columns
from pipelines.liver.training.options import LiverOptions
from pipelines.parallel import map_cores
from pipelines.texture.planar.settings import PlanarSettings

_MAX_DRAWS = 1000


@dataclass(frozen=True, eq=False, kw_only=True)
class LabelledFeatures:
    """The features, class and patient of each region."""

    values: Floats
    labels: Indices
    """Class numbers from 0, with none skipped."""
    patients: Indices
    families: Mapping[str, Sequence[int]]


@dataclass(frozen=True, eq=False)
class Round:
    """What each architecture predicted for the test rows of one bootstrap round."""

    tested: Indices
    probabilities: Mapping[tuple[Architecture, Voting], Floats]
    used: Mapping[Architecture, Indices]
    """The features that any member saw."""


@dataclass(frozen=True, eq=False)
class BootstrapResult:
    """One architecture and voting scheme. Rows are the regions that some round tested."""

    tested: Flags
    """Which of the sample's regions those are."""
    labels: Indices
    patients: Indices
    calls: Floats
    """(rows, classes): the share of its rounds in which a region was called each class."""
    probabilities: Floats
    round_accuracies: Floats

    @classmethod
    def of(
        cls, sample: LabelledFeatures, rounds: Sequence[Round], key: tuple[Architecture, Voting]
    ) -> BootstrapResult:
        classes = np.eye(sample.labels.max() + 1)
        calls, probabilities = np.zeros((2, len(sample.labels), len(classes)))
        accuracies = []
        for one in rounds:
            called = one.probabilities[key].argmax(axis=1)
            calls[one.tested] += classes[called]
            probabilities[one.tested] += one.probabilities[key]
            accuracies.append(np.mean(called == sample.labels[one.tested]))
        kept = np.asarray(calls.any(axis=1))
        times = calls[kept].sum(axis=1, keepdims=True)
        shares = calls[kept] / times, probabilities[kept] / times
        return cls(kept, sample.labels[kept], sample.patients[kept], *shares, np.array(accuracies))

    @property
    def right(self) -> Floats:
        return np.asarray(self.calls[np.arange(len(self.labels)), self.labels])

    @property
    def majority_share(self) -> float:
        return float(np.bincount(self.labels).max() / len(self.labels))

    def mean_of(self, values: Floats, seed: int) -> Estimate:
        return bootstrap(lambda rows: float(values[rows].mean()), self.patients, seed=seed)

    def balanced_accuracy(self, seed: int) -> Estimate:
        right = self.right

        def mean_sensitivity(rows: Indices) -> float:
            counts, hits = (
                np.bincount(self.labels[rows]),
                np.bincount(self.labels[rows], right[rows]),
            )
            return float(np.mean(hits[counts > 0] / counts[counts > 0]))

        return bootstrap(mean_sensitivity, self.patients, seed=seed)


def sample_of(cohort: Cohort, texture: PlanarSettings) -> LabelledFeatures:
    """Arrange a cohort as the ensemble reads it."""
    return LabelledFeatures(
        values=cohort.values,
        labels=cohort.targets,
        patients=cohort.patients,
        families=family_columns(texture),
    )


def run_rounds(
    sample: LabelledFeatures, task: Task[LiverOptions], architectures: Sequence[Architecture]
) -> list[Round]:
    """Run the bootstrap. Drawn patients train; of the others, some tune and the rest are tested."""
    options, progress = task.options, task.progress
    work = partial(_round, sample, options, architectures, options.validation_share)
    seeds = np.random.SeedSequence(task.seed).generate_state(options.rounds).tolist()
    with threadpool_limits(1):
        return map_cores(work, seeds, stage="Bootstrap rounds", progress=progress, threads=True)


def draw(
    sample: LabelledFeatures, validation_share: float, seed: int
) -> tuple[Indices, Indices, Indices]:
    """The rows to fit on, which hold every class, and those to tune on and to test."""
    random = np.random.default_rng(seed)
    for _ in range(_MAX_DRAWS):
        fit, rest = resample_patients(sample.patients, random)
        others = random.permutation(np.unique(sample.patients[rest]))
        if len(others) >= 2 and np.isin(sample.labels, sample.labels[fit]).all():
            count = np.clip(round(validation_share * len(others)), 1, len(others) - 1)
            tunes = np.isin(sample.patients[rest], others[:count])
            return fit, rest[tunes], rest[~tunes]
    raise InputError("There are too few patients to train on some and test on others")


def _round(
    sample: LabelledFeatures,
    design: EnsembleDesign,
    architectures: Sequence[Architecture],
    validation_share: float,
    seed: int,
) -> Round:
    fit, tune, test = draw(sample, validation_share, seed)
    seen = np.concatenate([fit, tune])
    validation = np.arange(len(fit)), np.arange(len(fit), len(seen))
    probabilities, used = {}, {}
    for architecture in architectures:
        ensemble = VotingEnsemble(
            design=design.model_copy(update={"architecture": architecture}),
            families=sample.families,
            random_state=seed,
        ).fit(sample.values[seen], sample.labels[seen], validation=validation)
        for voting in VOTINGS:
            committee = ensemble.committee(voting)
            probabilities[architecture, voting] = committee.probabilities(sample.values[test])
        used[architecture] = committee.columns
    return Round(test, probabilities, used)
