"""Habitat: faults of ordinary scans, set into real images.

Most cases add synthetic series to real images, and so appear under phantoms. The thresholds were
set on these same people. The sarcomas' bright parts have no reference, and the head's fluid falls
to the noise at its b-value of 2500.
"""

from collections.abc import Iterator
from itertools import count, product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from pipelines.habitat.method.unreadable import BRIGHT, lean_signal, prevailing
from testbed import DATA
from testbed.habitat_cases import Calves, breast, called, findings, measured, thigh
from testbed.habitats import hidden_shares
from testbed.sarcomas import read_sarcomas
from validation.figures import SARCOMAS, THIGH, DataSet, Figure, Used, median, single
from validation.studies.habitat_maps import BREAST, DIFFUSION

TUBES = DataSet("Tubes", "Siemens diffusion MRI of a tube phantom (E. Andersen). MIT", True)
MADE_BREAST = DataSet("Breast with synthetic series", BREAST.credit, True)
MADE_THIGH = DataSet("Thigh with synthetic series", THIGH.credit, True)
CALVES = DataSet(
    "Calves with an implanted tumour", "Dixon MRI from QMRITools (M. Froeling). BSD-3-Clause", True
)
_FALLEN = -0.05, 0.32
_DOTAREM = {"ContrastBolusAgent": "Dotarem", "ContrastBolusVolume": 14}


def run() -> Iterator[Figure]:
    yield from _real()
    with TemporaryDirectory() as name:
        folders = (Path(name) / str(number) for number in count())
        yield from _phases(folders)
        shares = measured(findings(thigh(DATA, next(folders))))
        what = "No Dixon: enhancing share of a tumour that is 67% enhancing, %"
        yield _figure(what, shares["enhancing"], MADE_THIGH)

        def calves(**faults):
            return Calves(injection=_DOTAREM | faults.pop("injection", {}), **faults).write(
                DATA, next(folders)
            )

        for cases in (_swaps, _gains, _tissues, _two_maps):
            yield from cases(calves, calves())


def _figure(what, value, data=CALVES, spec=".0f"):
    return Figure(what, single(value), data, 1, Used.YES, spec)


def _counted(what, outcomes, data=CALVES):
    return _figure(f"{what}, of {len(outcomes)}", sum(outcomes), data)


def _real():
    shares = []
    for volume, mask in read_sarcomas():
        box = mask.box_with(10)
        t1, inside = volume.values[box], mask.full()[box]
        lean = lean_signal(t1[~inside], np.full_like(t1[~inside], np.nan), fat_suppressed=False)
        shares.append(prevailing(t1 > BRIGHT * lean, (5, 5))[inside].mean())
    what = f"Median share of a sarcoma that is bright before contrast (largest {max(shares):.0%})"
    yield Figure(what, median(shares), SARCOMAS, len(shares), Used.YES, ".1%")
    for name, data in (("siemens-enhanced", DIFFUSION), ("siemens-three-b", TUBES)):
        kept, hidden = hidden_shares(DATA, name)
        yield _figure("Voxels with signal that keep their ADC", kept, data, ".1%")
        yield _figure("Voxels of air that get no ADC", hidden, data, ".1%")


def _phases(folders):
    def found(numbers, **options):
        return findings(breast(DATA, next(folders), numbers, **options))

    arranged = [
        found((2, 2, 2), dixon=False),
        found((1, 2, 2)),
        found((9, 2, 2), timed=False),
        found((3, 2, 1), timed=False),
        found((1, 2, 2), gain=1.18),
    ]
    enhancing = [measured(one).get("enhancing", 0) > 95 for one in arranged]
    yield _counted(
        "Arrangements of the phases in which the cancer enhances", enhancing, MADE_BREAST
    )
    gains = [one.details["tumours"][0]["post_contrast_gain"] for one in arranged]
    error = np.abs(np.divide(gains, [1, 1, 1, 1, 1.18]) - 1).max()
    yield _figure("Largest error of the gain in those", error, MADE_BREAST, ".1%")
    absent = [found((None, 2, 2)), found((None, 3, 2), timed=False)]
    withheld = ["enhancement" in one.details["tumours"][0]["maps_left_out"] for one in absent]
    yield _counted("With no true pre-contrast phase, enhancement left out", withheld, MADE_BREAST)


def _is_left_out(found):
    return "fat fraction" in found.details["tumours"][0]["maps_left_out"]


def _swaps(calves, baseline):
    extents = "leg", "both", "half", "slices", "tumour"
    protocols = [{"without": name} for name in ("", "diffusion", "contrast", "t1")]
    swapped = [findings(calves(swap=s, right=False, **p)) for s, p in product(extents, protocols)]
    yield _counted("Swaps of fat and water found", [*map(_is_left_out, swapped)])
    protocols.append({"without": "contrast", "scanner_adc": True})
    alone = [findings(calves(swap=swap, right=False, **protocols[-1])) for swap in extents]
    yield _counted("The same by anatomy alone, with only an ADC map", [*map(_is_left_out, alone)])
    sound = [
        findings(calves(swap=swap, right=False, **tumour, **protocol))
        for (swap, tumour), protocol in product(
            (("", {}), ("other leg", {}), ("", {"fat_fraction": 0.9, "enhancement": (0, 0.05)})),
            protocols,
        )
    ]
    yield _counted("Sound fat maps taken for a swap", [*map(_is_left_out, sound)])
    changes = [bool(called(findings(calves(later=True, swap=swap), baseline))) for swap in extents]
    yield _counted("Changes invented by a swap", changes)


def _gains(calves, baseline):
    kinds = {}, {"gain_spares_noise": True}, {"blank_air": True}
    scans = [
        {"later": True, "gain": gain, **kind}
        for gain, kind in product((0.8, 1.06, 1.18, 1.5), kinds)
    ]
    same = [findings(calves(**scan), baseline) for scan in scans]
    yield _counted("Changes invented by a gain of 0.8 to 1.5", [bool(called(one)) for one in same])
    fallen = [called(findings(calves(**scan, enhancement=_FALLEN), baseline)) for scan in scans]
    smaller = [
        any(k.startswith("enhancing") and v == "smaller" for k, v in c.items()) for c in fallen
    ]
    yield _counted("Falls from 50% to 26% enhancing that are called despite it", smaller)
    blanked = calves(blank_air=True)
    risen = [calves(blank_air=True, later=True, normal_rise=rise) for rise in (0.11, 0.25, 0.35)]
    invented = [bool(called(findings(one, blanked))) for one in risen]
    yield _counted("Changes invented by normal tissue's uptake, with the air blanked", invented)
    injections = (
        (0.5, {"ContrastBolusVolume": 7}),
        (1.5, {"ContrastBolusVolume": 21}),
        (1.4, {"ContrastBolusAgent": "MultiHance"}),
    )
    found = [findings(calves(later=True, dose=d, injection=i), baseline) for d, i in injections]
    cautioned = ["caution" in one.summary and not called(one) for one in found]
    yield _counted("Other doses or agents with a caution and no change", cautioned)


def _tissues(calves, _):
    for blood, words in (
        ("bright", "bright before contrast"),
        ("silent", "without diffusion signal"),
    ):
        novel = measured(findings(calves(blood=blood)))["novel"]
        yield _figure(f"Novel share of a tumour that is 30% blood, {words}, %", novel)
    myxoid = measured(findings(calves(adc_mm2_s=1.8e-3, enhancement=(0.3, 0.3))))
    yield _figure("Necrotic share of tissue with ADC 1.8 and EF 0.30, %", myxoid["necrotic"])


def _two_maps(calves, baseline):
    lacking = [
        findings(calves(later=True, without=w), baseline)
        for w in ("diffusion", "dixon", "contrast")
    ]
    sound = [
        bool(one.details["tumours"][0]["maps_compared"]) and not called(one) for one in lacking
    ]
    yield _counted("Visits with two maps that are compared, with no false change", sound)
