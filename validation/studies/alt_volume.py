"""ALT: volume alone.

The shipped logistic curve on log volume is cross-validated in 10 folds. Half the tumours are ALT,
far more than a clinic sees. The authors' own model scores 0.83 on the published splits.
"""

from collections.abc import Iterator

from pipelines.learning.metrics import Estimate, auc
from recipes.alt_volume_context import build
from testbed import DATA
from validation.figures import LIPOMAS, Figure, Used
from validation.studies._lipo_splits import Cohort


def run() -> Iterator[Figure]:
    card = build(DATA / "lipoma-tables").card
    (area,) = card.performance
    estimate = Estimate(area.value, *area.interval)
    yield Figure("AUC of the shipped model", estimate, LIPOMAS, card.patients, Used.YES, ".3f")
    cohort = Cohort()
    areas = [auc(cohort.is_alt[test], cohort.volume[test]).value for _, test in cohort.splits]
    what = "Mean AUC of volume over the published splits"
    yield Figure(what, cohort.mean_over_splits(areas), LIPOMAS, len(cohort.is_alt), Used.NO, ".3f")
