"""Trains the CT network on implanted lesions, then the MR networks from it on real sarcomas.

It needs the `train` extra and takes about 20 CPU-minutes. Afterwards, run the growing studies and
copy their factors into `pipelines.regions.margins`. A run does not give the shipped weights bit for
bit: their CT stage used each example once, and their first MR round had neither `uncropped` nor
tumours set in muscle.
"""

from copy import deepcopy
from itertools import chain, cycle, islice
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import torch
from numpy.random import Generator

from pipelines.regions.growing import network
from recipes.growing import examples, presence
from recipes.growing.unet import Example, UNet, fit, save
from testbed import DATA
from testbed.itk import from_image
from testbed.sarcomas import blind_to, read_sarcomas

FOLDER = Path(network.__file__).parent / "networks"
IMPLANTS_IN_EACH_SCAN, CT_STEPS = 80, 1200
MR_ROUNDS = ((3200, 8e-3), (1100, 5e-3))
"""The steps and the peak learning rate of each."""
PRESENCE_EXAMPLES = 500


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
    save(trained, example(), FOLDER / f"{network.CT_NETWORKS[0]}.onnx")
    return trained


def sarcomas_for(name: str) -> list[examples.Case]:
    """The patients that one MR network learns from. A third are kept to test it."""
    return [
        examples.uncropped(
            examples.sarcoma(volume.values, truth.full(), np.array(volume.grid.spacing_mm))
        )
        for number, (volume, truth) in enumerate(read_sarcomas())
        if name not in blind_to(number).networks
    ]


def train_mr(trained: UNet, fold: int) -> None:
    """Trains and saves one MR network."""
    torch.manual_seed(fold)
    random, name = np.random.default_rng(fold), network.MR_NETWORKS[fold]
    cases = sarcomas_for(name)

    def example() -> Example:
        return examples.mr_example(cases[random.integers(len(cases))], random)

    for steps, rate in MR_ROUNDS:
        fit(trained, example, steps, rate)
    save(trained, example(), FOLDER / f"{name}.onnx")


def refit_presence(fold: int) -> None:
    """Teaches a saved MR network that normal muscle is no lesion, which its strays seldom show."""
    random, name = np.random.default_rng(fold), network.MR_NETWORKS[fold]
    cases = sarcomas_for(name)
    usual = (examples.mr_example(case, random) for case in cycle(cases))
    muscle = filter(None, (examples.muscle_example(case, random) for case in cycle(cases)))
    both = chain(islice(usual, PRESENCE_EXAMPLES), islice(muscle, PRESENCE_EXAMPLES // 2))
    presence.refit(FOLDER / f"{name}.onnx", both)


if __name__ == "__main__":
    torch.manual_seed(0)
    generator = np.random.default_rng(0)
    on_ct = train_ct(implants(generator), generator)
    for index in range(len(network.MR_NETWORKS)):
        train_mr(deepcopy(on_ct), index)
        refit_presence(index)
