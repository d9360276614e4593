"""A frozen model's probability for each case, with what limits it."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from pipelines.alt.model import FAR, RadiomicModel
from pipelines.alt.size_model import cohort_shares, is_size_model, why_no_share
from pipelines.alt.training.cohort import CLASSES, ONE_SITE, AltCohort
from pipelines.errors import InputError
from pipelines.learning.bundle import Bundle
from pipelines.learning.predictions import Predictions

VOLUME_COLUMNS = {
    "volume_ml": 1.0,
    "original_shape_VoxelVolume": 0.001,
    "original_shape_MeshVolume": 0.001,
    "PREDICT_original_sf_volume_2.5D": 0.001,
}
"""The columns whose unit is known, and the millilitres in it."""

COLUMNS = ("score", "low", "high", "class", "note")
INDETERMINATE, KNOWN_SITE = "indeterminate", "known_site"


def predict(bundle: Bundle, cases: AltCohort) -> Predictions:
    """Apply a size model or a radiomic one. A withheld case keeps its figure, as `score`."""
    if is_size_model(bundle):
        return _by_volume(bundle, cases)
    model = RadiomicModel.of(bundle)
    scanners = [""] * len(cases) if cases.scanners is None else cases.scanners.tolist()
    sites = [_site(model, *pair) for pair in zip(cases.sites.tolist(), scanners, strict=True)]
    found = [
        model.predict(model.harmonised(*case)) for case in zip(cases.values, sites, strict=True)
    ]
    score, low, high = np.array([(one.probability, *one.interval) for one in found]).T
    is_far, threshold = np.array([one.is_far for one in found]), model.parameters.threshold
    return replace(
        Predictions.binary(CLASSES, np.where(is_far, np.nan, score), threshold),
        withheld=np.where(is_far, FAR, ""),
        columns={
            "score": score,
            "low": low,
            "high": high,
            INDETERMINATE: (low < threshold) & (threshold <= high),
            KNOWN_SITE: np.array([site is not None for site in sites]),
        },
    )


def score_rows(answers: Predictions) -> list[dict[str, Any]]:
    """Each case's cells under `COLUMNS`."""
    rows = []
    for at, note in enumerate(() if answers.withheld is None else answers.withheld.tolist()):
        cells = {name: column[at].item() for name, column in answers.columns.items()}
        unseen = "The model has not seen this site." * (not cells.get(KNOWN_SITE, True))
        called = "" if answers.called is None else str(answers.called[at]).lower()
        if called and cells[INDETERMINATE]:
            called = INDETERMINATE
        rows.append(cells | {"class": called, "note": f"{note} {unseen}".strip()})
    return rows


def _site(model: RadiomicModel, name: str, scanner: str) -> str | None:
    """As the sheet names it, or else as the service would find it."""
    if name != ONE_SITE:
        return model.site_named(name)
    if len(model.combat.sites) == 1:
        return model.combat.sites[0]
    return model.site_named(model.parameters.scanners.get(scanner, name))


def _by_volume(bundle: Bundle, cases: AltCohort) -> Predictions:
    column = next(name for name in VOLUME_COLUMNS if name in cases.names)
    volumes_ml = cases.values[:, cases.names.index(column)] * VOLUME_COLUMNS[column]
    if volumes_ml.min() <= 0:
        raise InputError(f"{column} is not always above zero, so it holds no real volumes")
    score, low, high = cohort_shares(bundle, volumes_ml)
    withheld = np.array([why_no_share(bundle, volume_ml) or "" for volume_ml in volumes_ml])
    return Predictions(
        probabilities={CLASSES[0]: np.where(withheld == "", score, np.nan)},
        withheld=withheld,
        columns={"score": score, "low": low, "high": high},
    )
