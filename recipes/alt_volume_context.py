"""Rebuilds the shipped ALT model from the real cohort's volumes.

python -m recipes.alt_volume_context ../shared/data/lipoma-tables
"""

import sys
from pathlib import Path

import numpy as np
from sklearn.model_selection import PredefinedSplit

from pipelines.alt.outcomes import OUTCOMES
from pipelines.alt.size_model import BAND_EDGES_ML, PREPROCESSING, SHIPPED_PATH, fit_logistic
from pipelines.alt.training.scoring import VOLUME_COLUMNS
from pipelines.findings import Provenance
from pipelines.learning.bundle import Bundle, save_bundle
from pipelines.learning.card import Card, CitedSource, Performance, summarise_features
from pipelines.learning.metrics import auc
from pipelines.tables import read_table

COLUMN = "PREDICT_original_sf_volume_2.5D"


def build(folder: Path) -> Bundle:
    table = read_table(folder / "predict_unscaled.csv")
    is_alt = np.array(table.choices("label", OUTCOMES)) == "ALT"
    volumes_ml = table.numbers(COLUMN) * VOLUME_COLUMNS[COLUMN]
    logs, cases, alts = np.log(volumes_ml), len(table), int(is_alt.sum())

    held_out = np.empty(cases)
    # Each class is shuffled and dealt out in turn, so that the card never changes with a library.
    order = np.argsort(table.text("ID"))[np.random.default_rng(0).permutation(cases)]
    order = order[np.argsort(is_alt[order], kind="stable")]
    for train, test in PredefinedSplit(order.argsort() % 10).split():
        held_out[test] = fit_logistic(logs[train], is_alt[train]).predict(logs[test])[0]
    area = auc(is_alt, held_out)
    performance = Performance(
        metric="AUC",
        value=round(area.value, 3),
        interval=(round(area.low, 3), round(area.high, 3)),
        chance=0.5,
        scheme="10-fold cross-validation by patient",
    )
    card = Card(
        pipeline="alt",
        name="alt-volume-context",
        version="2",
        provenance=Provenance.PUBLIC_DATA,
        method="Counts in bands of volume, and logistic regression on its logarithm",
        data="The WORC Lipo cohort: lipomas and ALTs with MDM2-confirmed labels, as features only",
        terms=(
            "The cohort's tables are under the MIT and Apache-2.0 licences. The images behind them "
            "are reported to be for non-commercial use. Outlines and labels: Vos et al. 2019; "
            "Starmans et al. (WORC)."
        ),
        cases=cases,
        patients=cases,
        class_counts={"ALT": alts, "lipoma": cases - alts},
        prevalence=round(alts / cases, 4),
        performance=(performance,),
        preprocessing=dict(PREPROCESSING),
        sources=(
            CitedSource(
                what="Volumes and labels",
                citation="Lipo_radiomicFeatures.csv in github.com/jveenland/TM10007_ML_Project",
            ),
        ),
        limits=(
            "It gives context and never a class: the cohort's smallest ALT measured "
            f"{volumes_ml[is_alt].min():.0f} mL.",
            "Half of this surgical cohort was ALT; among unselected fatty tumours far fewer are.",
            "The table does not state its unit of volume. Its values fit cubic millimetres.",
        ),
        reference=summarise_features(["volume_ml"], volumes_ml[:, None].round(1)),
        basis=(
            f"Volume alone, in a public surgical cohort of {cases} fatty tumours of which {alts} "
            f"were ALT; held-out {performance}. It gives context, never a class."
        ),
    )
    curve = fit_logistic(logs, is_alt)
    bands = np.searchsorted(BAND_EDGES_ML, volumes_ml, side="right")
    arrays = {
        "tumours": np.bincount(bands).astype(float),
        "alts": np.bincount(bands, is_alt),
        "coefficients": curve.coefficients,
        "covariance": curve.covariance,
        "range_ml": np.array([volumes_ml.min(), volumes_ml.max()]),
    }
    return Bundle(card, {name: array.round(8) for name, array in arrays.items()})


if __name__ == "__main__":
    bundle = build(Path(sys.argv[1]))
    save_bundle(bundle, SHIPPED_PATH)
    print(bundle.card.sentence())
