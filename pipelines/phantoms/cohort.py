"""Many phantom patients, with their truth and a sheet to train on."""

import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from pipelines.contract import Pipeline
from pipelines.parallel import map_cores
from pipelines.tables import write_table


def write_cohort(pipeline: Pipeline[Any, Any], folder: Path, seeds: Sequence[int]) -> None:
    """Writes a folder for each seed's patient, and beside them `truth.json` and `cases.csv`."""
    write = partial(_write_case, pipeline, folder)
    if len(seeds) < 16:  # Done before other processes would have started.
        cases = list(map(write, seeds))
    else:
        cases = map_cores(write, seeds, stage="Writing phantoms", progress=lambda *_: None)
    (folder / "truth.json").write_text(json.dumps(cases, indent=1), encoding="utf-8")
    columns = [key for key in ("study", "id", "label", "site") if any(key in c for c in cases)]
    write_table(folder / "cases.csv", columns, ([c.get(key, "") for key in columns] for c in cases))


def _write_case(pipeline: Pipeline[Any, Any], folder: Path, seed: int) -> dict[str, Any]:
    name = f"{pipeline.name}-{seed:04}"
    (folder / name).mkdir(parents=True, exist_ok=True)
    return {**pipeline.write_phantom(folder / name, seed), "id": name, "study": name, "seed": seed}
