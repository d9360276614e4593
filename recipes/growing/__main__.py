"""Trains the CT network on implanted lesions, then the MR network from it on real sarcomas.

It needs the `train` extra and takes about 4 CPU-minutes. Afterwards, run the growing studies and
copy their factors into `pipelines.regions.margins`.
"""

from pathlib import Path

import numpy as np
import SimpleITK as sitk
import torch
from numpy.random import Generator

from pipelines.regions.growing import network
from recipes.growing import examples
from recipes.growing.unet import Example, UNet, fit, save
from testbed import DATA
from testbed.itk import from_image
from testbed.sarcomas import is_held_out, read_sarcomas

FOLDER = Path(network.__file__).parent / "networks"
IMPLANTS_IN_EACH_SCAN, CT_STEPS, MR_STEPS = 80, 1200, 1000


def implants(random: Generator) -> list[examples.Case]:
    """Lesions implanted in the unlabelled livers, whose licence allows shipping the weights."""
    cases = []
    for path in sorted(DATA.glob("liver-unlabelled/*.nii.gz")):
        hu = from_image(sitk.ReadImage(path)).values
        liver = examples.liver_in(hu)
        for centre in random.choice(np.argwhere(liver), IMPLANTS_IN_EACH_SCAN):
            cases.append(examples.implanted(hu, liver, centre, random))
    return [case for case in cases if case.lesion.sum() > 40 and not case.lesion[[0, -1]].any()]


def train_ct(cases: list[examples.Case], random: Generator) -> UNet:
    """Trains and saves the CT network."""

    def example() -> Example:
        return examples.ct_example(cases[random.integers(len(cases))], random)

    trained = UNet()
    fit(trained, example, CT_STEPS, 1e-2)
    save(trained, example(), FOLDER / f"{network.CT_NETWORK}.onnx")
    return trained


def train_mr(trained: UNet, random: Generator) -> None:
    """Trains and saves the MR network, from the CT one. Every third patient is kept to test it."""
    cases = [
        examples.sarcoma(volume.values, truth.full(), np.array(volume.grid.spacing_mm))
        for number, (volume, truth) in enumerate(read_sarcomas())
        if not is_held_out(number)
    ]

    def example() -> Example:
        return examples.mr_example(cases[random.integers(len(cases))], random)

    fit(trained, example, MR_STEPS, 8e-3)
    save(trained, example(), FOLDER / f"{network.MR_NETWORK}.onnx")


if __name__ == "__main__":
    torch.manual_seed(0)
    generator = np.random.default_rng(0)
    train_mr(train_ct(implants(generator), generator), generator)
