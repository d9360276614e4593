"""Skin: ranking with tiles.

These are the shipped model's 5-fold cross-validation, read from its card. Refitting the networks
takes a GPU; `python -m recipes.skin DATA WORK` does it, with slightly different results each time.
**Tiles are only partly grouped by patient:** 7,937 of the 8,062 benign tiles name none, and the
table counts named patients. Four network families were compared on these lesions, with pAUCs of
0.061 to 0.150. The challenge's winner reports 0.142 from tiles on its own test set.

The rest was measured when the model was built, has no intervals, and is not rerun:

| | Tiles | With measurements and demographics |
|---|---|---|
| NNT at 80% and 90% sensitivity | 120, 191 | 128, 161 |
| Cancers in the first 15 of a simulated capture of 385 | 59% | 65% |
| pAUC for melanoma | 0.137 | 0.147 |
| pAUC at unseen hospitals, pooled; only 120 benign tiles name theirs | 0.127 | 0.144 |
| The same for ACEMID, Athens, Queensland, Memorial Sloan Kettering | 0.162, 0.050, 0.166, 0.121 | 0.177, 0.000, 0.163, 0.149 |

With lesions under 2.5 mm included, tiles give 0.146. That becomes 0.143 under a warm colour cast,
0.141 after JPEG at quality 50, and 0.145 at 85 pixels. Halving the scale of held-out benign tiles
lowers the share flagged from 9.4% to 0.7%, and unflags nearly all the cancers too. Measurements and
demographics flagged 2 of 50 small benign lesions, against 8.6% of the larger ones. Marchetti et
al.'s regression on measurements, refitted, has a pAUC of 0.130.
"""  # noqa: E501

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from pipelines.learning.bundle import load_bundle
from pipelines.learning.metrics import Estimate
from pipelines.skin.model import SHIPPED, InputMix
from pipelines.skin.training.cohort import read_cohort
from pipelines.skin.training.stacking import Stacker
from recipes.skin import public_task
from testbed import DATA
from validation.figures import SLICE_3D, Figure, Used


def run() -> Iterator[Figure]:
    recorded = {one.metric: one for one in load_bundle(SHIPPED).card.performance}
    with TemporaryDirectory() as scratch:
        task = public_task(DATA / "skin", Path(scratch))
        stacker = Stacker(read_cohort(task), task)
    cohort = stacker.cohort
    for inputs in stacker.variants:
        if InputMix.TILES in inputs:
            rows = stacker.rows(inputs)
            patients = len(np.unique(cohort.patients[rows & cohort.is_named]))
            area, partial = (recorded[f"{name} from {inputs.words}"] for name in ("AUC", "pAUC"))
            what = (
                f"pAUC from {inputs.words.replace('+', ', ')} ({rows.sum():,} lesions, "
                f"{cohort.truth[rows].sum()} cancers; AUC {area.value:.2f})"
            )
            estimate = Estimate(partial.value, *partial.interval)
            yield Figure(what, estimate, SLICE_3D, patients, Used.YES, ".3f")
