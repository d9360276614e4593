"""Fitting, loading and applying BART, beside stochtree's own model class; and the commands."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from stochtree import BARTModel

from benchmarks.harness import Row, command, peak_memory, seconds
from pipelines.alt.model import RadiomicModel
from pipelines.learning.bart.fitting import Bart
from pipelines.learning.bundle import load_bundle
from pipelines.tables import YES_NO, read_table
from testbed import DATA
from testbed.stochtree import fit_reference

TABLE = DATA / "lipoma-tables" / "pyradiomics_zscored.csv.gz"
PEER = "stochtree.BARTModel"


def run() -> Iterator[Row]:
    table = read_table(TABLE)
    values, is_alt = table.matrix(table.columns[:-2]), np.array(table.choices("Target", YES_NO))
    noise = np.random.default_rng(0).normal(0, 0.3, (10 * len(values), values.shape[1]))
    many = np.tile(values, (10, 1)) + noise
    yield _fitting(values, is_alt)
    yield _fitting(many, np.tile(is_alt, 10))

    with TemporaryDirectory() as name:
        bundle, saved = Path(name) / "model.bundle", Path(name) / "model.json"
        wall, peak_mb = command("train", "alt", TABLE, "--out", bundle)
        yield Row(what="train alt, 114 cases", interface="CLI", ours=wall, peak_mb=peak_mb)
        wall, peak_mb = command("score", "alt", TABLE, "--model", bundle, "--out", f"{name}/s.csv")
        yield Row(what="score alt, 114 cases", interface="CLI", ours=wall, peak_mb=peak_mb)
        saved.write_text(fit_reference(Bart(), values, is_alt).to_json())
        yield from _predicting(bundle, saved, {"under 0.1 s": values[:1], "": many})

        once = ("--folds", 5, "--repeats", 1, "--top", "", "--shuffles", 0, "--subsamples", 0)
        wall, peak_mb = command("evaluate", "alt", TABLE, "--out", name, *once)
        what = "evaluate alt, 114 cases, one 5-fold run of BART and its baselines"
        yield Row(what=what, interface="CLI", ours=wall, peak_mb=peak_mb)


def _fitting(values: Any, is_alt: Any) -> Row:
    with peak_memory() as peak:
        ours = seconds(
            lambda: Bart().fit(values, is_alt, seed=0).latent(values), repeats=1, warm=False
        )
    return Row(
        what=f"Fit BART, {len(values)} cases of {values.shape[1]} features",
        interface="Python",
        ours=ours,
        peer_name=PEER,
        peer=seconds(lambda: fit_reference(Bart(), values, is_alt), repeats=1, warm=False),
        peak_mb=peak.mb,
    )


def _predicting(bundle: Path, saved: Path, rows_by_target: dict[str, Any]) -> Iterator[Row]:
    """The peer takes so long to load that one loading is counted in each row."""

    def ours(rows: Any) -> None:
        RadiomicModel.of(load_bundle(bundle)).draws(rows)

    model = BARTModel()
    loading_s = seconds(lambda: model.from_json(saved.read_text()), repeats=1, warm=False)
    for target, rows in rows_by_target.items():
        theirs = partial(model.predict, rows, terms="y_hat", scale="probability")
        yield Row(
            what=f"Load a model and predict {len(rows)} case(s)",
            interface="Python",
            ours=seconds(partial(ours, rows), warm=False),
            peer_name=PEER,
            peer=loading_s + seconds(theirs, repeats=1, warm=False),
            target=target,
        )
