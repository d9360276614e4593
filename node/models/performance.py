"""How a model has done on the site's own cases, for any pipeline.

A class is called by the findings' `conclusion`, and scored by the regions' highest probability
whose key is the class's name.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from sklearn.metrics import confusion_matrix

from node.wording import subjects
from pipelines.learning import metrics
from pipelines.learning.card import Card, Performance
from pipelines.tables import normal_word

MIN_FOR_ALERT = 20
MIN_IN_CLASS = 5


@dataclass(frozen=True)
class ScoredCase:
    """A case's outcome beside the model's call and scores, each word a `normal_word`."""

    truth: str
    called: str
    scores: Mapping[str, float]

    @classmethod
    def of(cls, label: str, findings: Mapping[str, Any]) -> Self:
        scores: dict[str, float] = {}
        for region in findings["regions"]:
            for key, value in region["probabilities"].items():
                scores[normal_word(key)] = max(value, scores.get(normal_word(key), 0))
        return cls(normal_word(label), normal_word(findings["conclusion"] or ""), scores)


def assess(card: Card, names: Sequence[str], cases: Sequence[ScoredCase]) -> dict[str, Any]:
    """Report a model's figures on these cases, with an alert if one falls short of its card.

    `names` are the classes, and every case's truth is one of them.
    """
    classes = {normal_word(name): name for name in names}
    called = [case for case in cases if case.called in classes]
    figures = []
    for word, name in classes.items():
        scored = [case for case in cases if word in case.scores]
        truth = [case.truth == word for case in scored]
        if min(sum(truth), len(truth) - sum(truth)) >= MIN_IN_CLASS:
            area = metrics.auc(truth, [case.scores[word] for case in scored])
            figures.append(_figure(f"AUC for {name}", area, len(scored), _on_card(card, "AUC")))
    truths, calls = [case.truth for case in called], [case.called for case in called]
    matrix = confusion_matrix(truths, calls, labels=list(classes)) if called else None
    if matrix is not None:
        right = metrics.proportion(matrix.trace(), len(called))
        figures.append(_figure("Accuracy", right, len(called), _on_card(card, "accuracy")))
        figures += [
            _figure(f"Sensitivity for {name}", metrics.proportion(row[at], row.sum()), row.sum())
            for at, (name, row) in enumerate(zip(names, matrix, strict=True))
            if row.sum()
        ]
        if len(shown := [row[at] / row.sum() for at, row in enumerate(matrix) if row.sum()]) > 1:
            figures += _balanced(card, truths, calls, sum(shown) / len(shown))
    return {
        "cases": len(cases),
        "without_class": len(cases) - len(called),
        "classes": list(names),
        "matrix": None if matrix is None else matrix.tolist(),
        "figures": figures,
        "alert": next(filter(None, (_shortfall(card, figure) for figure in figures)), ""),
    }


def _balanced(card: Card, truths: list[str], calls: list[str], value: float) -> list[Any]:
    """Only where the card has the same figure, as it costs a bootstrap."""
    if (promised := _on_card(card, "balanced accuracy")) is None:
        return []

    def resampled(rows: Any) -> float:
        return metrics.balanced_accuracy([truths[r] for r in rows], [calls[r] for r in rows])

    spread = metrics.bootstrap(resampled, range(len(truths)), seed=0, rounds=300)
    estimate = metrics.Estimate(value, spread.low, spread.high)
    return [_figure("Balanced accuracy", estimate, len(truths), promised)]


def _on_card(card: Card, metric: str) -> Performance | None:
    """The card's first figure of exactly this metric, whichever inputs it says it is "from"."""
    for figure in card.performance:
        if figure.metric.partition(" from ")[0].casefold() == metric.casefold():
            return figure
    return None


def _figure(
    name: str, estimate: metrics.Estimate, cases: int, promised: Performance | None = None
) -> dict[str, Any]:
    value, low, high = (None if math.isnan(x) else x for x in (estimate.value, *estimate.interval))
    return {
        "name": name,
        "value": value,
        "low": low,
        "high": high,
        "cases": int(cases),
        "on_card": promised and promised.value,
        "lowest_on_card": promised and (promised.interval or [promised.value])[0],
    }


def _shortfall(card: Card, figure: Mapping[str, Any]) -> str:
    """The two intervals must not even touch, since the figure is tested again with each case."""
    high, lowest = figure["high"], figure["lowest_on_card"]
    if figure["cases"] < MIN_FOR_ALERT or high is None or lowest is None or high >= lowest:
        return ""
    return (
        f"{figure['name']} is {figure['value']:.2f} on {figure['cases']} "
        f"{subjects(card.provenance)} here, against {figure['on_card']:.2f} on the model's card."
    )
