"""Growing an outline from a caliper on MR.

A careful line is the published outline's longest diameter. A careless one is a slice off, with each
end astray by 5% of its length. A second caliper runs end to end on a coronal view, 3% astray. Each
sarcoma is grown by the one network of three that never saw it, and its threshold and 90% intervals
(factors in brackets) are fitted on the other patients. Dice is still optimistic: the random walk
was tuned on 12 of the 18, the limits for refusing a mark and for distrusting the networks were set
with all of these patients in view, and the 18 are cropped. The thigh is not, and uses all three.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pipelines.imaging.reading import read_study
from pipelines.regions.growing.grow import grow
from pipelines.regions.lesions import all_outlines
from pipelines.regions.outlining import outline_masks
from testbed import DATA
from testbed.lesions import careless, edge_to_edge, lengthwise
from testbed.sarcomas import blind_to, calipers_on_muscle, read_sarcomas
from validation.figures import SARCOMAS, THIGH, Figure, Used, share, single
from validation.studies._growths import Outcome, accuracy, coverage, least_biased

_OFFSETS = (-0.15, 0.0, 0.15)


def run() -> Iterator[Figure]:
    random = np.random.default_rng(0)
    cases = [*enumerate(read_sarcomas())]
    tried = {
        offset: [
            Outcome(str(n), one, grow(edge_to_edge(one), mr, replace(blind_to(n), offset=offset)))
            for n, (mr, one) in cases
        ]
        for offset in _OFFSETS
    }
    careful, astray, twice = [], [], []
    for number, (volume, truth) in cases:
        patient, line = str(number), edge_to_edge(truth)
        method = replace(blind_to(number), offset=least_biased(patient, tried))
        rough = careless(line, truth.grid, random)
        both = grow(rough if number % 2 else line, volume, method, second=lengthwise(truth, random))
        careful.append(tried[method.offset][number])
        astray.append(Outcome(patient, truth, grow(rough, volume, method)))
        twice.append(Outcome(patient, truth, both))
    for how, outcomes in (
        ("from a careful line", careful),
        ("from a careless line", astray),
        ("from either and a second caliper", twice),
    ):
        yield from accuracy(how, outcomes, SARCOMAS, Used.YES)
    refused = [
        bool(grow(mark, volume, blind_to(number)).problem)
        for number, (volume, truth) in cases
        for mark in calipers_on_muscle(volume, truth)
    ]
    what = f"Calipers on normal muscle that give no outline, of {len(refused)}"
    yield Figure(what, share(refused), SARCOMAS, len(cases), Used.YES, ".0%")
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
