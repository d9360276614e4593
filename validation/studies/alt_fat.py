"""ALT: withholding the figure and the class.

Calipers are put on the brightest parts of each sarcoma and on the normal fat and marrow round it,
and none should get a cohort figure. The limits were chosen on 12 patients' calipers; the other
patients' tumours were seen, but not their calipers. No lipoma images are public, so the phantom
rows repaint each sarcoma as fat. Measured once, the test of likeness to the training cases refused
none of 114 held-out fatty tumours.
"""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from pipelines.alt.method.fat import composition_of, muscle_and_fat
from pipelines.alt.method.scope import scope_of
from pipelines.alt.phantom import paint_thigh
from pipelines.imaging import Mask, Volume, correct_bias, read_study, touches_end, touches_side
from pipelines.regions import all_outlines, outline_masks
from pipelines.regions.growing.grow import grow
from testbed import sarcomas
from testbed.fat import as_fatty, calipers_on_bright
from validation.figures import SARCOMAS, THIGH, DataSet, Figure, Used, share

PAINTED = DataSet("Fatty tumours", is_phantom=True)
REPAINTED = DataSet("Sarcomas repainted as fat", is_phantom=True)
SEEDS = range(4000, 4030)
_LEAST_FAT = 650
"""These images were scaled so that fat is about 1000."""


def run() -> Iterator[Figure]:
    withheld, accepted = [], []
    passed = {
        (what, used): []
        for what in ("inside a sarcoma", "on normal fat")
        for used in (Used.PARTLY, Used.YES)
    }
    for number, (volume, tumour) in enumerate(sarcomas.read_sarcomas()):
        corrected, inside = correct_bias(volume), tumour.full()
        withheld.append(scope_of(corrected, tumour).doubt is not None)
        accepted.append(scope_of(_repainted(corrected, tumour), tumour).doubt is None)
        used, outside = (
            Used.PARTLY if number % 3 == 2 else Used.YES,
            ~ndimage.binary_dilation(inside, iterations=2),
        )
        for what, within in (("inside a sarcoma", inside), ("on normal fat", outside)):
            marks = calipers_on_bright(volume, within, _LEAST_FAT, 5 if within is inside else 3)
            if outcomes := [_gets_figure(grow(mark, volume), corrected) for mark in marks]:
                passed[what, used].append(outcomes)
    yield Figure("Sarcomas withheld", share(withheld), SARCOMAS, 18, Used.YES, ".0%")
    for (what, used), patients in passed.items():
        if patients:
            every = np.concatenate(patients)
            what = f"Calipers {what} that get a figure ({every.sum()} of {len(every)})"
            yield Figure(what, share(every), SARCOMAS, len(patients), used, ".0%")
    yield from _with_suppression()
    what = "ALT: a fatty tumour with a capsule gets its figure"
    yield Figure(what, share(accepted), REPAINTED, 18, Used.YES, ".0%")
    right = [_has_nodule(seed, True) and not _has_nodule(seed, False) for seed in SEEDS]
    what = "ALT: a nodule is found when painted, and not otherwise"
    yield Figure(what, share(right), PAINTED, len(right), Used.NO, ".0%")


def _repainted(corrected: Volume, tumour: Mask) -> Volume:
    muscle, fat = muscle_and_fat(corrected, tumour)
    return as_fatty(corrected, tumour, fat, muscle)


def _gets_figure(growth, corrected: Volume) -> bool:
    mask = growth.mask
    if growth.problem or touches_end(mask) or touches_side(mask):
        return False
    return scope_of(corrected, mask).doubt is None


def _with_suppression() -> Iterator[Figure]:
    study = read_study([sarcomas.THIGH])
    t1, t2 = sorted(study.stacks, key=lambda stack: stack.fat_suppressed)
    mass = [outline for outline in all_outlines(study) if outline.label == "GTV_Mass"]
    (_, tumour), volume, second = next(outline_masks(mass, t1)), t1.load(), t2.load()
    corrected = correct_bias(volume)
    muscle, fat = muscle_and_fat(corrected, tumour)
    marks = calipers_on_bright(corrected, ~tumour.full(), (muscle + 2 * fat) / 3, 6)
    patches = [one.mask for one in (grow(mark, volume) for mark in marks) if not one.problem]
    found = [scope_of(corrected, patch, second).suppression for patch in patches]
    refused = [bool(one and not one.is_fat) for one in found]
    what = f"Patches of real fat taken for blood ({sum(refused)} of {len(refused)})"
    yield Figure(what, share(refused), THIGH, 1, Used.YES, ".0%")
    doubt = scope_of(_repainted(corrected, tumour), tumour, second).doubt
    what = "ALT: a mass that is bright on T1 and does not suppress is withheld"
    yield Figure(
        what, share([bool(doubt) and "blood" in doubt.reason]), REPAINTED, 1, Used.YES, ".0%"
    )


def _has_nodule(seed: int, painted: bool) -> bool:
    thigh = paint_thigh(seed, nodule=painted)
    return bool(composition_of(correct_bias(thigh.volume), thigh.tumour).nodules)
