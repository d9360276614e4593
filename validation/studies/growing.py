"""Growing an outline from a caliper on MR.

A careful line is the published outline's longest diameter. A careless one is a slice off, with each
end astray by 5% of its length. A second caliper runs end to end on a coronal view, 3% astray. Dice
is optimistic, because the six sarcomas that the network never saw were used to choose its weight.
Each 90% interval (its factors are in brackets) is checked on a patient left out of its fit, with a
network that never saw that patient.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pipelines.imaging.reading import read_study
from pipelines.regions.growing.estimate import CT, MR
from pipelines.regions.growing.grow import grow
from pipelines.regions.lesions import all_outlines
from pipelines.regions.outlining import outline_masks
from testbed import DATA
from testbed.lesions import careless, edge_to_edge, lengthwise
from testbed.sarcomas import is_held_out, read_sarcomas
from validation.figures import SARCOMAS, THIGH, Figure, Used, single
from validation.studies._growths import Outcome, accuracy, coverage


def run() -> Iterator[Figure]:
    random = np.random.default_rng(0)
    careful, astray, twice = [], [], []
    for number, (volume, truth) in enumerate(read_sarcomas()):
        method = MR if is_held_out(number) else replace(MR, network=CT.network)
        line = edge_to_edge(truth)
        rough = careless(line, truth.grid, random)
        for outcomes, mark, second in (
            (careful, line, None),
            (astray, rough, None),
            (twice, rough if number % 2 else line, lengthwise(truth, random)),
        ):
            growth = grow(mark, volume, method, second=second)
            outcomes.append(Outcome(str(number), truth, growth))
    for how, outcomes in (
        ("from a careful line", careful),
        ("from a careless line", astray),
        ("from either and a second caliper", twice),
    ):
        unseen = [one for number, one in enumerate(outcomes) if is_held_out(number)]
        yield from accuracy(how, unseen, SARCOMAS, Used.YES)
    yield from coverage("from one line", careful + astray, SARCOMAS)
    yield from coverage("from two", twice, SARCOMAS)
    yield from _thigh()


def _thigh() -> Iterator[Figure]:
    study = read_study([DATA / "sarcoma-thigh"])
    mass = [outline for outline in all_outlines(study) if outline.label == "GTV_Mass"]
    volumes = {stack: stack.load() for stack in study.stacks}
    for stack, volume in volumes.items():
        _, truth = next(outline_masks(mass, stack))
        rest = [other for other in volumes.values() if other is not volume]
        for how, others in (("alone", []), ("with the other series", rest)):
            outcome = Outcome("", truth, grow(edge_to_edge(truth), volume, others=others))
            what = f"Dice on {stack.label.capitalize()} {how} (volume {outcome.bias:+.0%})"
            yield Figure(what, single(outcome.dice), THIGH, 1, Used.YES)
