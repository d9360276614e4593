"""Trains the candidate network on implanted lesions, in about 6 minutes on one core.

    python -m recipes.liver_lesions WORK

WORK is that of `recipes.liver_anatomy`, whose labels it uses. It needs the `train` extra.
"""

import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from pipelines.liver.anatomy.candidates import WEIGHTS
from recipes.liver_anatomy.scans import labelled_scans
from recipes.liver_anatomy.unet import block, export, fit
from recipes.liver_lesions.examples import Implants

STEPS, BATCH, RATE = 3600, 16, 5e-3


class LesionNet(nn.Module):
    """A small U-Net. It takes five slices, in HU above the liver's level."""

    def __init__(self) -> None:
        super().__init__()
        widths = (16, 32, 48, 64)
        steps = list(pairwise(widths))
        self.first = block(5, widths[0])
        self.encoder = nn.ModuleList(nn.Sequential(block(a, b, 2), block(b, b)) for a, b in steps)
        self.narrow = nn.ModuleList(nn.Conv2d(b, a, 1) for a, b in steps[::-1])
        self.decoder = nn.ModuleList(block(a, a) for a, _ in steps[::-1])
        self.head = nn.Conv2d(widths[0], 2, 1)

    def forward(self, contrast_hu: Tensor) -> Tensor:
        skips = [features := self.first(contrast_hu.clamp(-190, 80) / 50)]
        for stage in self.encoder:
            skips.append(features := stage(features))
        for narrow, decode, skip in zip(self.narrow, self.decoder, skips[-2::-1], strict=True):
            features = decode(functional.interpolate(narrow(features), scale_factor=2.0) + skip)
        logits: Tensor = self.head(features)
        return logits


if __name__ == "__main__":
    work = Path(sys.argv[1])
    torch.manual_seed(0)
    implants = Implants(labelled_scans(work), np.random.default_rng(0))
    network = LesionNet()
    fit(network, lambda: implants.batch(BATCH), STEPS, RATE, work / "lesions.pt")
    export(network, implants.batch(2)[0], WEIGHTS)
