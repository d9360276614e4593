"""Ways to hold cases out. No patient is ever on both sides of a split."""

import warnings
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from pipelines.arrays import Indices
from pipelines.errors import InputError

Split = tuple[Indices, Indices]
"""The rows to fit on, and the rows to test on."""


def patient_groups(*id_columns: Sequence[str]) -> Indices:
    """A number for each row's patient. Rows that share an id in any column are one patient; an
    empty id links nothing."""
    parents = list(range(len(id_columns[0])))

    def root(row: int) -> int:
        while parents[row] != row:
            parents[row] = parents[parents[row]]
            row = parents[row]
        return row

    for ids in id_columns:
        first: dict[str, int] = {}
        for row, patient in enumerate(ids):
            if patient:
                parents[root(row)] = root(first.setdefault(patient.casefold(), row))
    return _codes([root(row) for row in range(len(parents))])


def grouped_folds(labels: ArrayLike, groups: ArrayLike, *, folds: int, seed: int) -> list[Split]:
    """Split patients into folds with each class spread evenly; fewer if the cases are too few."""
    from sklearn.model_selection import LeaveOneGroupOut, StratifiedGroupKFold

    classes, patients = _codes(labels), _codes(groups)
    if np.bincount(np.unique([classes, patients], axis=1)[0]).min() < 2:
        raise InputError("Cross-validation needs at least two patients in every class")
    shuffled = np.random.default_rng(seed).permutation(patients.max() + 1)[patients]
    if folds > patients.max():
        return list(LeaveOneGroupOut().split(classes, groups=shuffled))
    splitter = StratifiedGroupKFold(min(folds, np.bincount(classes).max()))
    # It warns of a class too rare to be in every fold, which pooled predictions do not need.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return [split for split in splitter.split(classes, classes, shuffled) if len(split[1])]


def leave_one_site_out(sites: Sequence[str], groups: ArrayLike) -> dict[str, Split]:
    """Make a split for each site. A patient seen there and elsewhere is left out of that fit."""
    names, patients = np.asarray(sites), np.asarray(groups)
    splits = {}
    for site in sorted(set(sites)):
        test = np.flatnonzero(names == site)
        splits[site] = np.flatnonzero(~np.isin(patients, patients[test])), test
    return splits


def balanced_subsample(labels: ArrayLike, sites: Sequence[str], *, seed: int) -> Indices:
    """Draw rows that give every class the same count within each site."""
    random, classes, names = np.random.default_rng(seed), _codes(labels), np.asarray(sites)
    kept = []
    for site in sorted(set(sites)):
        pools = [np.flatnonzero((names == site) & (classes == c)) for c in np.unique(classes)]
        kept += [random.choice(pool, min(map(len, pools)), replace=False) for pool in pools]
    return np.sort(np.concatenate(kept))


def resample_patients(groups: ArrayLike, random: np.random.Generator) -> Split:
    """One bootstrap round: the drawn patients' rows, repeated as drawn, and the other rows."""
    patients = _codes(groups)
    count = patients.max() + 1
    times = np.bincount(random.integers(count, size=count), minlength=count)[patients]
    return np.repeat(np.arange(len(patients)), times), np.flatnonzero(times == 0)


def _codes(values: ArrayLike) -> Indices:
    return np.unique(np.asarray(values), return_inverse=True)[1]
