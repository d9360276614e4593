"""Skin: ranking with tiles.

This is the shipped model's own five-fold cross-validation. It is optimistic, because 7,937 of the
8,062 benign tiles name no patient to split by, and four network families (pAUC 0.061 to 0.150) were
compared on these lesions. The challenge's winner reports 0.142 from tiles on its own test set.

The next figures were measured once, when the model was built:

- NNT at 80% and 90% sensitivity is 120 and 191 from tiles, and 128 and 161 from all inputs.
- The first 15 of 385 simulated lesions hold 59% of cancers from tiles, and 65% from all inputs.
- pAUC for melanoma is 0.137 from tiles, and 0.147 from all inputs.
- At unseen hospitals pAUC is 0.127 from tiles (0.050 to 0.166 by hospital), and 0.144 from all
  inputs (0.000 to 0.177).
- With lesions under 2.5 mm, tiles give 0.146, and at least 0.141 after a colour cast, JPEG
  compression or fewer pixels. Halving a tile's scale unflags nearly every lesion, cancers included.
- Marchetti et al.'s regression on measurements, refitted, gives 0.130.
"""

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
