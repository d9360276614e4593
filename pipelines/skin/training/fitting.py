"""Fits the table models with scikit-learn, and keeps only their arrays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit, logit
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from pipelines.arrays import Flags, Floats
from pipelines.learning.bart.forest import LEAF, Forest
from pipelines.skin.method.features import Columns
from pipelines.skin.method.ranker import SENSITIVITIES, Ranker, ScoreScale, Standardiser
from pipelines.skin.training.metrics import threshold_for

_RISING = {"log_majorAxisMM", "log_minorAxisMM", "log_areaMM2", "tile", "table", "patient_tile"}
# Trees do better without these, which mostly repeat others.
_KERNEL_ONLY = {
    "deltaL", "norm_border", "log_perimeterMM", "log_deltaLB", "log_stdL", "log_stdLExt",
    "log_color_std_mean", "chroma_contrast", "log_colour_distance", "saturation", "fill",
    "saturation_outside", "relative_irregularity", "colour_uniformity", "colour_per_mm",
    "log_size_by_age", "is_male", "anterior torso", "posterior torso", "upper extremity",
    "lower extremity",
}  # fmt: skip
_LANDMARKS = 600
_CANCER_WEIGHT = 3.0


@dataclass(frozen=True, kw_only=True)
class Hyperparameters:
    """Each member's share of the logit, and the boosted trees' shape."""

    boosted: float = 0
    voting: float = 0
    kernel: float = 0
    linear: float = 0
    trees: int = 300
    depth: int = 2


MANY_FEATURES = Hyperparameters(boosted=0.1, voting=0.45, kernel=0.45, depth=6)
FEW_FEATURES = Hyperparameters(boosted=0.1, linear=0.9)
"""For demographics alone, and for joining two or three logits, where trees soon overfit."""
LOGISTIC = Hyperparameters(linear=1, trees=1)


def fit_ranker(columns: Columns, truth: Flags, recipe: Hyperparameters, *, seed: int) -> Ranker:
    """Fit the trees, kernel and line that together rank lesions."""
    values = np.ma.masked_invalid(np.column_stack(list(columns.values())))
    spread = values.std(axis=0).filled(0)
    standardise = Standardiser(
        names=np.array(list(columns)),
        centre=np.array([np.median(c.compressed()) if c.count() else 0.0 for c in values.T]),
        # A column that never varied must not count when it does.
        spread=np.where(spread > 1e-9, spread, np.inf),
    )
    points = standardise(columns)
    names = [name for name in columns if not (recipe.kernel and name in _KERNEL_ONLY)]
    used = list(map(list(columns).index, names))
    # Folds run side by side, and threads would change the last digits.
    with threadpool_limits(1):
        boosted = _renumbered(_boosted(points[:, used], truth, names, recipe, seed), used)
        voting = None
        if recipe.voting:
            voting = _renumbered(_voting(points[:, used], truth, recipe.trees, seed), used)
        gamma, landmarks, weights = 1 / len(columns), points[:0], np.empty(0)
        slopes, offset = np.zeros(len(columns)), boosted.offset
        if recipe.kernel:
            landmarks, weights, intercept = _kernel(points, truth, gamma, seed)
            offset += recipe.kernel * intercept
        if recipe.linear:
            line = LogisticRegression(max_iter=500).fit(points, truth)
            slopes, offset = line.coef_[0], offset + recipe.linear * line.intercept_[0]
    return Ranker(
        standardise=standardise,
        boosted=replace(boosted, offset=offset),
        voting=voting,
        vote_weight=recipe.voting,
        landmarks=landmarks,
        landmark_weights=recipe.kernel * weights,
        gamma=gamma,
        slopes=recipe.linear * slopes,
    )


def _renumbered(forest: Forest, used: list[int]) -> Forest:
    """Trees fitted on the columns `used`, made to read whole rows."""
    return replace(forest, feature=np.array([*used, LEAF], np.int32)[forest.feature])


def _boosted(
    points: Floats, truth: Flags, names: Sequence[str], recipe: Hyperparameters, seed: int
) -> Forest:
    booster = HistGradientBoostingClassifier(
        max_iter=recipe.trees,
        learning_rate=min(10 / recipe.trees, 0.3),
        max_depth=recipe.depth,
        min_samples_leaf=10,
        l2_regularization=5,
        max_features=min(1.0, 5 / len(names)),
        monotonic_cst=[int(name in _RISING) for name in names],
        early_stopping=False,
        random_state=seed,
    ).fit(points, truth)

    def describe(node: tuple[Any, int]) -> tuple[int, float, tuple[tuple[Any, int], ...]]:
        nodes, at = node
        here = nodes[at]
        if here["is_leaf"]:
            return LEAF, recipe.boosted * here["value"], ()
        children = (nodes, here["left"]), (nodes, here["right"])
        return here["feature_idx"], here["num_threshold"], children

    # scikit-learn has no public view of these trees; a test holds ours to its predictions.
    roots = [(trees[0].nodes, 0) for trees in booster._predictors]
    offset = recipe.boosted * booster._baseline_prediction.item()
    return Forest.from_nodes(roots, describe, trees=len(roots), offset=offset)


def _voting(points: Floats, truth: Flags, trees: int, seed: int) -> Forest:
    voters = ExtraTreesClassifier(
        trees, criterion="entropy", min_samples_leaf=3, max_features=0.3, random_state=seed
    ).fit(points, truth)

    def describe(node: tuple[Any, int]) -> tuple[int, float, tuple[tuple[Any, int], ...]]:
        nodes, at = node
        left, right, feature, threshold, cancer_share = nodes[at]
        if left < 0:
            return LEAF, cancer_share / trees, ()
        return feature, threshold, ((nodes, left), (nodes, right))

    def nodes_of(tree: Any) -> list[Any]:
        parts = tree.children_left, tree.children_right, tree.feature, tree.threshold
        return list(zip(*(part.tolist() for part in (*parts, tree.value[:, 0, 1])), strict=True))

    roots = [(nodes_of(voter.tree_), 0) for voter in voters.estimators_]
    return Forest.from_nodes(roots, describe, trees=trees, offset=0)


def _kernel(points: Floats, truth: Flags, gamma: float, seed: int) -> tuple[Floats, Floats, float]:
    """Kernel logistic regression: its landmarks, their weights and its intercept."""
    basis = Nystroem(gamma=gamma, n_components=min(_LANDMARKS, len(points)), random_state=seed)
    line = LogisticRegression(C=3, class_weight={False: 1, True: _CANCER_WEIGHT}, max_iter=500)
    line.fit(basis.fit_transform(points), truth)
    return basis.components_, basis.normalization_.T @ line.coef_[0], line.intercept_[0]


def fit_scale(logits: Floats, truth: Flags, *, prevalence: float | None) -> ScoreScale:
    """Fit the score scale on held-out logits, and with a `prevalence` the probabilities too."""
    benign = logits[~truth]
    reach = np.log(len(benign) / 2)
    ranks = np.linspace(-reach, reach, 15)
    # The ramp keeps the knots rising where many lesions tie.
    knots = np.quantile(benign, expit(ranks)) + 1e-4 * ranks
    calibration = np.empty(0)
    if prevalence:
        line = LogisticRegression(C=1e6).fit(logits[:, None], truth)
        ours, theirs = logit(np.array([truth.mean(), prevalence]))
        calibration = np.array([line.coef_[0, 0], line.intercept_[0] + theirs - ours])
    return ScoreScale(
        knots=knots,
        ranks=ranks,
        threshold_logits=np.array([threshold_for(s, truth, logits) for s in SENSITIVITIES]),
        calibration=calibration,
    )
