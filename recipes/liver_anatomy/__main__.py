"""Labels the public CTs and trains the anatomy network on them, in about 20 minutes on one core.

    python -m recipes.liver_anatomy WORK

WORK keeps the labels, so that a second run only trains. It needs the `train` extra.
"""

import sys
from pathlib import Path

import numpy as np
import torch

from pipelines.liver.anatomy.network import WEIGHTS
from recipes.liver_anatomy.examples import Examples
from recipes.liver_anatomy.scans import labelled_scans
from recipes.liver_anatomy.unet import AnatomyNet, export, fit

STEPS, BATCH, RATE = 3600, 12, 2e-3

if __name__ == "__main__":
    work = Path(sys.argv[1])
    work.mkdir(exist_ok=True)
    torch.manual_seed(0)
    examples = Examples(list(labelled_scans(work)), np.random.default_rng(0))
    network = AnatomyNet()
    fit(network, lambda: examples.batch(BATCH), STEPS, RATE, work / "anatomy.pt")
    export(network, examples.batch(2)[0], WEIGHTS)
