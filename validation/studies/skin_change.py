"""Skin: change since the last capture.

**No real repeat capture was available, so the scanner's repeatability is unknown.** Real lesions'
measurements are scattered over a model body, whose joints, girth and skin then move. Each capture
errs by 1 mm in position and 6% in diameter, and misses 3% of lesions; a rough pair doubles the
turns and errors. Three lesions are new, three grow by 50% to 90%, and one from 2.6 to 4.75 mm. A
new lesion looks just like one that was missed before, and both are listed.
"""

from collections.abc import Iterator

import numpy as np

from pipelines.skin.method.matching import UNMATCHED, compare
from pipelines.skin.table import lesions_of, patient_ids, read_lesion_table
from testbed import DATA
from testbed.skin_captures import repeat_capture, with_melanoma
from validation.figures import DataSet, Figure, Used, median, share

_REPEATS = DataSet("Simulated repeat captures", is_phantom=True)
_PAIRS = 20


def run() -> Iterator[Figure]:
    table = read_lesion_table(DATA / "skin" / "lesions.csv")
    pool = lesions_of(table, patient_ids(table)).take(table.numbers("target") == 0)
    seeds = range(1000, 1000 + _PAIRS)
    for count, roughness in ((400, 1), (400, 2), (60, 1)):
        matched, wrong, new, grown, melanomas, old, false = ([] for _ in range(7))
        for seed in seeds:
            pair, melanoma = with_melanoma(repeat_capture(pool, count, seed, roughness=roughness))
            found, nothing = compare(pair.now, pair.before), np.zeros(len(pair.now), bool)
            rows = found.earlier_rows if found else np.full(len(nothing), UNMATCHED)
            is_new, is_grown = (found.is_new, found.is_grown) if found else (nothing, nothing)
            matched += list((rows == pair.earlier_rows)[pair.earlier_rows != UNMATCHED])
            wrong += list((rows != pair.earlier_rows)[rows != UNMATCHED])
            new += list(is_new[pair.is_new])
            grown += list(is_grown[pair.is_grown])
            melanomas.append(is_grown[melanoma])
            old.append((is_new & ~pair.is_new).sum())
            false.append((is_grown & ~pair.is_grown).sum())
        name = f"Skin, {count} lesions{', rough' * (roughness > 1)}"
        for what, estimate, spec in (
            ("matched rightly", share(matched), ".0%"),
            ("matches that are wrong", share(wrong), ".1%"),
            ("new ones found", share(new), ".0%"),
            ("grown ones found", share(grown), ".0%"),
            ("growth from 2.6 to 4.75 mm found", share(melanomas), ".0%"),
            ("old ones listed as possibly new, median", median(old), ".0f"),
            ("falsely grown ones, median", median(false), ".0f"),
        ):
            yield Figure(f"{name}: {what}", estimate, _REPEATS, _PAIRS, Used.NO, spec)
    strangers = (
        compare(repeat_capture(pool, 400, seed).now, repeat_capture(pool, 400, seed + 500).before)
        for seed in seeds
    )
    refused = share([found is None for found in strangers])
    yield Figure("Skin: another person's prior refused", refused, _REPEATS, _PAIRS, Used.NO, ".0%")
