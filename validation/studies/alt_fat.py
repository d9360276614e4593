"""ALT: withholding the class.

No lipoma images are public, so a patch of each patient's own fat stands in for a lipoma. One
sarcoma is half fat, and is withheld for its solid part. The other test for withholding, likeness to
the training cases, was measured once and is not rerun: it refused none of the Lipo tables' 114
tumours, each held out of 10 folds.
"""

from collections.abc import Iterator

from pipelines.alt.method.fat import composition_of
from pipelines.alt.phantom import paint_thigh
from pipelines.imaging.bias import correct_bias
from testbed.lesions import thickest_fat
from testbed.sarcomas import read_sarcomas
from validation.figures import SARCOMAS, DataSet, Figure, Used, share

PAINTED = DataSet("Fatty tumours", is_phantom=True)
SEEDS = range(4000, 4060)
_LEAST_FAT = 600
"""These images were scaled so that fat is about 1000."""


def run() -> Iterator[Figure]:
    withheld, accepted = [], []
    for volume, tumour in read_sarcomas():
        corrected, fat = correct_bias(volume), thickest_fat(volume, tumour, _LEAST_FAT)
        withheld.append(composition_of(corrected, tumour).why_no_class is not None)
        accepted.append(composition_of(corrected, fat).why_no_class is None)
    for what, right in (("Sarcomas withheld", withheld), ("Patches of fat accepted", accepted)):
        yield Figure(what, share(right), SARCOMAS, len(right), Used.YES, ".0%")
    right = [_has_nodule(seed, True) and not _has_nodule(seed, False) for seed in SEEDS]
    what = "ALT: a nodule is found when painted, and not otherwise"
    yield Figure(what, share(right), PAINTED, len(right), Used.NO, ".0%")


def _has_nodule(seed: int, painted: bool) -> bool:
    thigh = paint_thigh(seed, nodule=painted)
    return bool(composition_of(correct_bias(thigh.volume), thigh.tumour).nodules)
