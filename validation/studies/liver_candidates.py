"""Liver: candidate lesions.

A lesion of 10 mm or more is found if a candidate overlaps it, and a candidate is false if it
overlaps no lesion. The figures are optimistic, because the training implants and the limits were
adjusted after a look at these five scans. The interval treats lesions as independent.
"""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from pipelines.imaging import Mask
from pipelines.liver.anatomy.candidates import SMALLEST_MM, find_candidates
from pipelines.liver.anatomy.survey import Survey
from pipelines.liver.method.parenchyma import Parenchyma
from pipelines.measuring import diameters_of
from testbed.livers import LESION, expert_labelled
from validation.figures import LITS, Figure, Used, share, single


def run() -> Iterator[Figure]:
    found, false, people = [], [], set()
    for name, volume, labels in expert_labelled():
        survey = Survey.of(volume)
        parenchyma = Parenchyma.of(survey)
        assert parenchyma
        lesions = ndimage.label(labels.values == LESION, np.ones((3, 3, 3)))[0]
        candidates = find_candidates(volume, survey, parenchyma.mean_hu)
        met = [set(lesions[one.box][one.voxels].tolist()) - {0} for one in candidates]
        for number, box in enumerate(ndimage.find_objects(lesions), 1):
            mask = Mask(lesions[box] == number, volume.grid, tuple(side.start for side in box))
            if diameters_of(mask).lengths_mm[0] >= SMALLEST_MM:
                found.append(any(number in one for one in met))
        false.append(met.count(set()))
        people.add(name[0])
    what = f"Found, of {len(found)} lesions (target 70%)"
    yield Figure(what, share(found), LITS, len(people), Used.YES, ".0%")
    what = f"False candidates a scan, mean (target 1; at most {max(false)})"
    yield Figure(what, single(np.mean(false)), LITS, len(people), Used.YES, ".1f")
