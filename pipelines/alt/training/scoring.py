"""`coread score alt`: a probability for each row of a table, with what limits it."""

from __future__ import annotations

from typing import Any

from pipelines.alt.model import FAR, RadiomicModel
from pipelines.alt.size_model import cohort_shares, why_no_share
from pipelines.alt.training.cohort import ONE_SITE, AltCohort
from pipelines.errors import InputError
from pipelines.learning.bundle import Bundle

VOLUME_COLUMNS = {
    "volume_ml": 1.0,
    "original_shape_VoxelVolume": 0.001,
    "original_shape_MeshVolume": 0.001,
    "PREDICT_original_sf_volume_2.5D": 0.001,
}
"""The columns whose unit is known, and the millilitres in it."""

COLUMNS = ("score", "low", "high", "class", "note")
Row = tuple[Any, ...]


def score_features(model: RadiomicModel, cases: AltCohort) -> list[Row]:
    """Score each case with a radiomic model, as a row of `COLUMNS`."""
    rows = []
    for values, name in zip(cases.values, cases.sites.tolist(), strict=True):
        only_site = name == ONE_SITE and len(model.combat.sites) == 1
        site = model.combat.sites[0] if only_site else model.site_named(name)
        prediction = model.predict(model.harmonised(values, site))
        notes = [FAR * prediction.is_far, "The model has not seen this site." * (site is None)]
        verdict = "" if prediction.is_far else "alt" if prediction.is_alt else "lipoma"
        rows.append(
            (prediction.probability, *prediction.interval, verdict, " ".join(notes).strip())
        )
    return rows


def score_volumes(bundle: Bundle, cases: AltCohort, column: str) -> list[Row]:
    """Score each case with the size model, as a row of `COLUMNS`."""
    volumes_ml = cases.values[:, cases.names.index(column)] * VOLUME_COLUMNS[column]
    if volumes_ml.min() <= 0:
        raise InputError(f"{column} is not always above zero, so it holds no real volumes")
    return [
        (*shares, "", why_no_share(bundle, volume_ml))
        for shares, volume_ml in zip(cohort_shares(bundle, volumes_ml).T, volumes_ml, strict=True)
    ]
