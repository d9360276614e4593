"""Rebuilds the shipped liver ensemble from phantoms. It never scores a patient.

python -m recipes.liver_phantom_ensemble [FOLDER]

FOLDER keeps the studies and their sheet, `cases.csv`, for `coread evaluate liver`.
"""

import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from pipelines.learning.bundle import save_bundle
from pipelines.learning.trainer import Task
from pipelines.liver.classes import CLASSES
from pipelines.liver.model import SHIPPED_PATH
from pipelines.liver.phantom import write_phantom
from pipelines.liver.pipeline import Liver, LiverSettings
from pipelines.liver.training.options import LiverOptions
from pipelines.tables import write_table

SEEDS = range(9000, 9038)


def write_sheet(folder: Path, seeds: Iterable[int], *, slices: int = 14) -> Path:
    """Each patient has one region of every class."""
    rows = []
    for seed in seeds:
        name = f"liver-{seed}"
        write_phantom(folder / name, seed, labels=CLASSES, slices=slices)
        rows += [(name, f"Lesion {number}", label) for number, label in enumerate(CLASSES, 1)]
    write_table(folder / "cases.csv", ["study", "lesion", "label"], rows)
    return folder / "cases.csv"


def main() -> None:
    with TemporaryDirectory() as scratch:
        sheet = write_sheet(Path(sys.argv[1] if sys.argv[1:] else scratch), SEEDS)
        task = Task(data=sheet, options=LiverOptions(), cache=Path(scratch) / "cache")
        bundle = Liver().trainer(LiverSettings()).train(task)
    card = bundle.card.model_copy(update={"name": "liver-phantom-ensemble", "version": "1"})
    save_bundle(replace(bundle, card=card), SHIPPED_PATH)
    print(f"{card.cases} phantom regions:", *card.performance)


if __name__ == "__main__":
    main()
