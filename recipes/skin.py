"""Rebuilds the shipped skin model from the public SLICE-3D lesions, and evaluates it.

    python -m recipes.skin DATA WORK [--sizes-only]

DATA holds lesions.csv, tiles.csv and tiles.zip. WORK gets report.html and metrics.json, and keeps
the networks, so that a second run fits only the table models. It needs the `train` extra.
`--sizes-only` needs neither that nor a GPU. It keeps the shipped networks and rankers, and refits
the thresholds by size of the variants without tiles, which those with tiles then borrow.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from pipelines.findings import Provenance
from pipelines.learning.bundle import Bundle, save_bundle
from pipelines.learning.card import CitedSource, TrainingPatients
from pipelines.learning.report import metrics_json
from pipelines.learning.trainer import Task
from pipelines.skin.model import SHIPPED, InputMix, model_of, shipped_model
from pipelines.skin.training.cohort import read_cohort
from pipelines.skin.training.options import SkinOptions
from pipelines.skin.training.seen_tiles import SEEN_TILES, id_digests
from pipelines.skin.training.stacking import Stacker
from pipelines.skin.training.trainer import SkinTrainer
from pipelines.tables import read_table, write_table

VERSION = "2"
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
            "version": VERSION,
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


def with_size_rules(bundle: Bundle, data: Path) -> Bundle:
    """The same rankers, with thresholds by size from a new cross-validation of the table."""
    task = Task(data=data / "lesions.csv", options=SkinOptions(context=False), seed=SEED)
    stacker, model = Stacker(read_cohort(task), task), model_of(bundle)
    held_out = stacker.held_out(stacker.folds, "By patient")
    sizes = {one: stacker.size_rule(one, model.scales[one], held_out[one]) for one in held_out}
    sized = replace(model, sizes=sizes).as_bundle(
        bundle.card.model_copy(update={"version": VERSION})
    )
    return replace(sized, arrays={**sized.arrays, SEEN_TILES: bundle.array(SEEN_TILES)})


def main(data: Path, work: Path) -> None:
    task = public_task(data, work)
    save_bundle(public_bundle(task), SHIPPED)
    assessment = SkinTrainer().evaluate(task)
    (work / "metrics.json").write_text(metrics_json(assessment.metrics), encoding="utf-8")
    (work / "report.html").write_text(assessment.report.html(), encoding="utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--sizes-only", action="store_true")
    options = parser.parse_args()
    if options.sizes_only:
        save_bundle(with_size_rules(shipped_model(), options.data), SHIPPED)
    else:
        main(options.data, options.work)
