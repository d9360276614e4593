"""Growing an outline from a caliper on liver CT.

Marks and intervals are as on MR, but a careless line stays on its slice. The network saw only
implanted lesions in other patients, but the method was developed with these 21 lesions in view. The
medians' intervals count lesions, not patients.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import ndimage

from pipelines.imaging.grid import Mask, Volume
from pipelines.regions.growing.estimate import CT
from pipelines.regions.growing.grow import grow
from pipelines.regions.marks import Mark, Shape
from testbed.lesions import edge_to_edge, lengthwise
from testbed.livers import LESION, LIVER, expert_labelled
from validation.figures import LITS, Figure, Used, share
from validation.studies._growths import Outcome, accuracy, coverage, least_biased

_OFFSETS = (0.7, 1.0, 1.3)
_STRAYS_A_SCAN = 4


def run() -> Iterator[Figure]:
    random = np.random.default_rng(0)
    cases, refused = [], []
    for name, volume, labels in expert_labelled():
        cases += [(name[0], volume, truth) for truth in _lesions(labels)]
        refused += [bool(grow(mark, volume, CT).problem) for mark in _strays(labels, random)]
    tried = {
        offset: [
            Outcome(who, one, grow(edge_to_edge(one), ct, replace(CT, offset=offset)))
            for who, ct, one in cases
        ]
        for offset in _OFFSETS
    }
    careful, astray, twice = [], [], []
    for number, (patient, volume, truth) in enumerate(cases):
        method = replace(CT, offset=least_biased(patient, tried))
        line = edge_to_edge(truth)
        moved_mm = random.normal(0, 0.05 * line.length_mm, (2, 3)) * (1, 1, 0)
        rough = Mark(Shape.LINE, line.points_mm + moved_mm)
        both = grow(rough if number % 2 else line, volume, method, second=lengthwise(truth, random))
        careful.append(tried[method.offset][number])
        astray.append(Outcome(patient, truth, grow(rough, volume, method)))
        twice.append(Outcome(patient, truth, both))
    yield from accuracy("from a careful line", careful, LITS, Used.YES)
    yield from accuracy("from a careless line", astray, LITS, Used.YES)
    yield from accuracy("from either and a second caliper", twice, LITS, Used.YES)
    yield from coverage("from one line", careful + astray, LITS)
    yield from coverage("from two", twice, LITS)
    what = f"Calipers in normal liver that give no outline, of {len(refused)}"
    yield Figure(what, share(refused), LITS, len({case[0] for case in cases}), Used.YES, ".0%")


def _lesions(labels: Volume) -> Iterator[Mask]:
    parts, _ = ndimage.label(labels.values == LESION)
    for number, box in enumerate(ndimage.find_objects(parts), start=1):
        yield Mask.of(parts[box] == number, labels.grid, tuple(span.start for span in box))


def _strays(labels: Volume, random: np.random.Generator) -> Iterator[Mark]:
    """Lines of 16 to 36 pixels, well inside the liver and clear of its lesions."""
    deep = ndimage.minimum_filter(labels.values[:, ::4, ::4] == LIVER, (5, 11, 11))
    for index, *centre in random.choice(np.argwhere(deep), _STRAYS_A_SCAN) * (1, 4, 4):
        angle = random.uniform(0, np.pi)
        arm = random.uniform(8, 18) * np.array([np.sin(angle), np.cos(angle)])
        yield Mark.on_slice(labels.grid, index, Shape.LINE, [centre - arm, centre + arm])
