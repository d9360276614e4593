"""Rebuilds the shipped skin model from the public SLICE-3D lesions, and evaluates it.

    python -m recipes.skin DATA WORK

DATA holds lesions.csv, tiles.csv and tiles.zip. WORK gets report.html and metrics.json, and keeps
the networks, so that a second run fits only the table models. It needs the `train` extra.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from pipelines.findings import Provenance
from pipelines.learning.bundle import Bundle, save_bundle
from pipelines.learning.card import CitedSource, TrainingPatients
from pipelines.learning.report import metrics_json
from pipelines.learning.trainer import Task
from pipelines.skin.model import SHIPPED, InputMix
from pipelines.skin.training.options import SkinOptions
from pipelines.skin.training.tile_learning import SEEN_TILES, id_digests
from pipelines.skin.training.trainer import SkinTrainer
from pipelines.tables import read_table, write_table

SEED = 2024
"""No design was compared on this seed's folds."""

CREDIT = (
    "International Skin Imaging Collaboration, SLICE-3D 2024 Permissive Challenge Dataset, "
    "doi:10.34970/2024-slice-3d-permissive"
)


def public_task(data: Path, work: Path) -> Task[SkinOptions]:
    """One table of the lesions that have measurements, a tile or both."""
    measured, tiled = (read_table(data / name) for name in ("lesions.csv", "tiles.csv"))
    rows = {}
    for table in (tiled, measured):
        for cells in table.cells.tolist():
            row = dict(zip(table.columns, cells, strict=True))
            rows[row["isic_id"]] = [row.get(column, "") for column in measured.columns]
    write_table(work / "lesions.csv", measured.columns, (rows[key] for key in sorted(rows)))
    return Task(
        data=work / "lesions.csv",
        tiles=data / "tiles.zip",
        options=SkinOptions(fine_tune=True, context=False),
        seed=SEED,
        cache=work / "networks",
        progress=lambda stage, done, total: print(stage) if done == total else None,
        left_out=print,
    )


def public_bundle(task: Task[SkinOptions]) -> Bundle:
    """Fit on the public lesions, and credit them on the card."""
    trainer = SkinTrainer()
    bundle = trainer.fit(cohort := trainer.read_cohort(task), task)
    areas = {figure.metric: figure.value for figure in bundle.card.performance}
    measured, tiled = (
        areas[f"AUC from {one.words}"] for one in (InputMix.MEASUREMENTS, InputMix.TILES)
    )
    card = bundle.card.model_copy(
        update={
            "name": "skin-slice-3d",
            "version": "1",
            "provenance": Provenance.PUBLIC_DATA,
            "data": "A sample of SLICE-3D from four hospitals, with no patient whole",
            "terms": f"CC BY 4.0 and CC0; {CREDIT}",
            "sources": (CitedSource(what="The public training lesions", citation=CREDIT),),
            "training_patients": TrainingPatients(),
            "basis": (
                f"Trained on {len(cohort.truth):,} public lesions from four hospitals, "
                f"{cohort.truth.sum()} of them cancers. In cross-validation its AUC was "
                f"{measured:.2f} from measurements and {tiled:.2f} from tiles. It did worse at "
                "hospitals left out of training, and has not been tested at yours."
            ),
        }
    )
    seen = np.sort(id_digests(cohort.lesions.ids[cohort.tiled].tolist()))
    return replace(bundle, card=card, arrays={**bundle.arrays, SEEN_TILES: seen})


def main(data: Path, work: Path) -> None:
    task = public_task(data, work)
    save_bundle(public_bundle(task), SHIPPED)
    assessment = SkinTrainer().evaluate(task)
    (work / "metrics.json").write_text(metrics_json(assessment.metrics), encoding="utf-8")
    (work / "report.html").write_text(assessment.report.html(), encoding="utf-8")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
