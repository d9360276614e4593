"""Mean AUC of each ALT learner over the 100 splits that Vos et al. published with their cohort.

    python -m recipes.alt_splits ../shared/data/lipoma-tables [PATTERN]

The learners were fixed before the first run, and every one is reported. A regular expression
runs only those whose names it matches.
"""

import re
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from pipelines.learning.bart.fitting import Bart
from pipelines.learning.bart.forest import Floats
from pipelines.learning.bart.selection import rank_features
from pipelines.learning.bart.tuning import choose_prior, mean_probability
from pipelines.learning.metrics import auc
from pipelines.learning.splits import Split
from pipelines.parallel import map_cores
from pipelines.tables import YES_NO, read_table

VOLUME = "Volume alone"


def main(folder: Path, only: str = "") -> None:
    table = read_table(folder / "pyradiomics_zscored.csv.gz")
    names = [name for name in table.columns if name not in ("ID", "Target")]
    values, is_alt = table.matrix(names), np.array(table.choices("Target", YES_NO))
    patients = [re.findall(r"Lipo-\d+", text)[0] for text in table.text("ID")]
    shape = ["_shape_" in name for name in names]
    volume = values[:, names.index("MR_original_shape_VoxelVolume")]

    published = read_table(folder / "splits.csv")

    def rows(column: str) -> np.ndarray:
        return np.flatnonzero(np.isin(patients, published.text(column)))

    def areas(numbered: tuple[int, Split]) -> dict[str, float]:
        seed, (train, test) = numbered
        known, labels = values[train], is_alt[train]

        def bart(model: Bart, columns: Any = slice(None), truth: np.ndarray = labels) -> Floats:
            posterior = model.fit(known[:, columns], truth, seed=seed)
            return mean_probability(posterior, values[test][:, columns])

        @cache
        def tuned() -> Floats:
            priors = [Bart(k=k) for k in (2, 3, 5)]
            return bart(choose_prior(priors, known, labels, train, seed=seed)[0])

        def top_ten() -> Floats:
            return bart(Bart(), rank_features(Bart().shortened(), known, labels, seed=seed)[:10])

        def forest() -> Any:
            fitted = RandomForestClassifier(500, random_state=seed).fit(known, labels)
            return fitted.predict_proba(values[test])[:, 1]

        shuffled = np.random.default_rng(seed).permutation(labels)
        learners: dict[str, Callable[[], Floats]] = {
            "BART, all columns, cross-validated prior": tuned,
            "BART, all columns, k = 2": lambda: bart(Bart()),
            "BART, top 10 features": top_ten,
            "BART, the 14 shape features": lambda: bart(Bart(), shape),
            "Mean rank of BART and volume": lambda: _ranks(tuned()) + _ranks(volume[test]),
            "Random forest": forest,
            VOLUME: lambda: volume[test],
            "BART, training labels shuffled": lambda: bart(Bart(), truth=shuffled),
        }
        return {
            name: auc(is_alt[test], learner()).value
            for name, learner in learners.items()
            if name == VOLUME or re.search(only, name)
        }

    splits = [(rows(f"{n}_train"), rows(f"{n}_test")) for n in range(100)]
    results = map_cores(
        areas,
        list(enumerate(splits)),
        stage="Split",
        progress=lambda stage, done, total: print(f"{stage} {done}/{total}", file=sys.stderr),
    )
    # The splits share their cases, which Nadeau and Bengio's variance corrects for.
    inflation = 1 / len(splits) + np.mean([len(test) / len(train) for train, test in splits])
    print("| Learner | Mean AUC | Minus volume alone (95% CI) |\n|---|---|---|")
    for name in results[0]:
        mean = np.mean([result[name] for result in results])
        gains = np.array([result[name] - result[VOLUME] for result in results])
        gain, margin = gains.mean(), 1.984 * np.sqrt(inflation * gains.var(ddof=1))
        print(
            f"| {name} | {mean:.3f} | {gain:+.3f} ({gain - margin:+.3f} to {gain + margin:+.3f}) |"
        )


def _ranks(scores: Floats) -> Floats:
    return scores.argsort().argsort().astype(float)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
