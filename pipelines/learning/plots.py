"""The usual plots of an evaluation report."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from sklearn.metrics import roc_curve

from pipelines.learning.metrics import Calibration, Estimate

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")


def new_plot(
    x_label: str, y_label: str, *, size: tuple[float, float] = (4.8, 4.2)
) -> tuple[Figure, Axes]:
    """Make an empty figure in the reports' style."""
    figure = Figure(figsize=size, layout="constrained")
    axes = figure.add_subplot(xlabel=x_label, ylabel=y_label)
    axes.set_prop_cycle(color=_COLOURS)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _literal(text: str) -> str:
    """Matplotlib would read a user's dollar signs as mathematics."""
    return text.replace("$", r"\$")


def _unit_square(x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure, axes = new_plot(x_label, y_label)
    axes.plot([0, 1], [0, 1], color="#b0b8c0", linestyle=":")
    return figure, axes


def roc_plot(curves: Mapping[str, tuple[ArrayLike, ArrayLike]]) -> Figure:
    """Draw a ROC curve for each name's (truth, scores)."""
    figure, axes = _unit_square("1 − specificity", "Sensitivity")
    for name, (truth, scores) in curves.items():
        axes.plot(*roc_curve(truth, scores)[:2], label=_literal(name))
    axes.legend(loc="lower right", frameon=False, fontsize="small")
    return figure


def calibration_plot(curves: Mapping[str, Calibration]) -> Figure:
    """Draw observed shares against predicted probabilities."""
    figure, axes = _unit_square("Predicted probability", "Observed share")
    for name, curve in curves.items():
        shares, errors = _error_bars(curve.observed)
        axes.errorbar(
            curve.predicted, shares, errors, marker="o", elinewidth=0.6, label=_literal(name)
        )
    axes.legend(loc="upper left", frameon=False, fontsize="small")
    return figure


def bar_plot(values: Mapping[str, float | Estimate], x_label: str) -> Figure:
    """Horizontal bars, with intervals where given."""
    bars = [v if isinstance(v, Estimate) else Estimate(v, v, v) for v in values.values()]
    width = 4 + 0.07 * max(map(len, values), default=0)
    figure, axes = new_plot(x_label, "", size=(width, 0.9 + 0.28 * len(bars)))
    lengths, errors = _error_bars(bars)
    axes.barh(list(map(_literal, values)), lengths, xerr=errors)
    axes.invert_yaxis()
    return figure


def confusion_plot(
    counts: ArrayLike, classes: Sequence[str], *, rows: str = "Truth", columns: str = "Called"
) -> Figure:
    """Draw a confusion matrix with its counts."""
    matrix, names = np.asarray(counts), list(map(_literal, classes))
    figure, axes = new_plot(columns, rows, size=(2.2 + 0.6 * len(names), 1.8 + 0.6 * len(names)))
    axes.imshow(matrix, cmap="Blues", vmin=0)
    axes.set_xticks(range(len(names)), names, rotation=30, ha="right")
    axes.set_yticks(range(len(names)), names)
    for (row, column), count in np.ndenumerate(matrix):
        colour = "white" if count > 0.6 * matrix.max() else "black"
        axes.text(column, row, f"{count:g}", ha="center", va="center", color=colour)
    return figure


def _error_bars(estimates: Sequence[Estimate]) -> tuple[ArrayLike, ArrayLike]:
    values, lows, highs = np.array([(e.value, e.low, e.high) for e in estimates]).reshape(-1, 3).T
    return values, np.abs([values - lows, highs - values])
