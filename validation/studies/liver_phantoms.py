"""Liver phantoms.

Guessing scores 0.25, and haemangioma and HCC have the same attenuation. The paper reports 84.96% on
its own patients.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from pipelines.learning.metrics import Estimate
from recipes.liver_phantom_ensemble import SEEDS, write_sheet
from testbed.cli import coread
from validation.figures import DataSet, Figure, Used

LIVERS = DataSet("Livers on CT", is_phantom=True)


def run() -> Iterator[Figure]:
    with TemporaryDirectory() as scratch:
        report = Path(scratch, "report")
        coread("evaluate", "liver", write_sheet(Path(scratch), SEEDS), "--out", report)
        metrics = json.loads((report / "metrics.json").read_text())
    baseline = metrics["baselines"]["mean_attenuation"]["value"]
    for architecture, remark in (
        ("mixed-fused", f", the default (mean attenuation alone {baseline:.2f})"),
        ("networks-selected", ""),
    ):
        accuracy = Estimate(**metrics["architectures"][f"{architecture}, weighted"]["accuracy"])
        what = f"Liver: accuracy of `{architecture}`{remark}"
        yield Figure(what, accuracy, LIVERS, len(SEEDS), Used.NO)
