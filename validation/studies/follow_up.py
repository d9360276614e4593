"""Follow-up: pairing lesions and calling a change.

The only real pair with lesions is two liver CTs of what appears to be one patient. Its pairs are
model-labelled, and the figures are optimistic because they set the limits. No lesion was scanned
twice unchanged, so a careful and a careless caliper on one scan stand in, which leaves out what a
second scan adds.
"""

from collections.abc import Iterator
from itertools import permutations
from types import SimpleNamespace

import numpy as np

from pipelines.findings import Origin
from pipelines.imaging import Mask, Volume
from pipelines.measuring import SizedLesion
from pipelines.measuring.change import Change, Trend
from pipelines.measuring.pairing import Unpaired, pair_lesions
from pipelines.regions import Lesion, Mark
from pipelines.regions.growing.estimate import CT, Method
from pipelines.regions.growing.grow import grow
from testbed.lesions import careless, edge_to_edge
from testbed.livers import read_volume
from testbed.sarcomas import blind_to, read_sarcomas
from testbed.visits import D_PAIRS, liver_scan
from validation.figures import LITS, SARCOMAS, DataSet, Figure, Used, share

REPEATS = DataSet(
    "Sacroiliac repeats", "T1 MRI before and after treatment (Hepburn et al.). No licence stated"
)


def run() -> Iterator[Figure]:
    scans = {name: liver_scan(name) for name in ("A_03", "B_04", "C_05", "D_06", "D_08")}
    (now, lesions), (before, earlier) = scans["D_08"], scans["D_06"]
    found = pair_lesions(now, lesions, before, earlier)
    yield _share("Outlined lesions paired rightly", [found[n] == m for n, m in D_PAIRS.items()], 1)

    grown = [
        [_marked(edge_to_edge(m), v, CT) for m in masks]
        for v, masks in (scans["D_08"], scans["D_06"])
    ]
    numbers = [[n for n, item in enumerate(items) if item.diameters] for items in grown]
    masks = [
        [items[n].lesion.mask for n in kept] for items, kept in zip(grown, numbers, strict=True)
    ]
    pairs = {
        n: numbers[1][partner]
        for n, partner in zip(
            numbers[0], pair_lesions(now, masks[0], before, masks[1]), strict=True
        )
        if not isinstance(partner, Unpaired)
    }
    yield _share(
        "Marked lesions paired rightly", [pairs.get(n) == m for n, m in D_PAIRS.items()], 1
    )
    signs = {Trend.LARGER: 1, Trend.UNCLEAR: 0, Trend.SMALLER: -1}
    against = [
        signs[Change(grown[0][n], grown[1][m]).trend]
        * (lesions[n].volume_ml - earlier[m].volume_ml)
        < 0
        for n, m in pairs.items()
    ]
    yield _share("Changes from marks that contradict the experts' volumes", against, 1)

    strangers = [
        not isinstance(partner, Unpaired)
        for one, other in permutations(("A_03", "B_04", "C_05", "D_08"), 2)
        for partner in pair_lesions(*scans[one], *scans[other])
    ]
    yield _share("Lesions paired with another patient's", strangers, 4)
    aligned = [one for number in (1, 2) for one in _aligned(number)]
    yield _share("Places aligned between true repeats", aligned, 2, REPEATS)

    random = np.random.default_rng(0)
    on_ct = [
        (volume, mask)
        for name, (volume, masks) in scans.items()
        if name != "D_08"
        for mask in masks
    ]
    for cases, method_for, data, patients in (
        (on_ct, lambda _: CT, LITS, 4),
        (read_sarcomas(), blind_to, SARCOMAS, 18),
    ):
        called = []
        for number, (volume, mask) in enumerate(cases):
            line = edge_to_edge(mask)
            marks = (line, careless(line, volume.grid, random))
            twice = [_marked(mark, volume, method_for(number)) for mark in marks]
            if all(item.diameters for item in twice):
                called.append(Change(*twice).trend is not Trend.UNCLEAR)
        yield _share(
            "Changes called between two calipers on one scan", called, patients, data, Used.PARTLY
        )


def _share(
    what: str, outcomes: list[bool], patients: int, data: DataSet = LITS, used: Used = Used.YES
) -> Figure:
    return Figure(
        f"{what} ({sum(outcomes)} of {len(outcomes)})", share(outcomes), data, patients, used, ".0%"
    )


def _marked(mark: Mark, volume: Volume, method: Method) -> SizedLesion:
    growth = grow(mark, volume, method)
    lesion = Lesion(
        label="",
        mask=growth.mask,
        origin=Origin.SEMIAUTOMATIC,
        tracking_uid="",
        mark=mark,
        growth_problem=growth.problem,
        margins=growth.margins,
    )
    return SizedLesion(lesion, SimpleNamespace(grid=volume.grid), volume)


def _aligned(number: int) -> list[bool]:
    now, before = (
        read_volume(f"marrow-oedema/repeat-{number}/{at}_t1") for at in ("after", "before")
    )
    corners = np.array([[0.4, 0.5, 0.3], [0.4, 0.5, 0.65], [0.5, 0.3, 0.5], [0.3, 0.7, 0.3]])
    block = np.ones((3, 20, 20), bool)
    places = [Mask.of(block, now.grid, tuple(at)) for at in (corners * now.grid.shape).astype(int)]
    found = pair_lesions(now, places, before, [Mask(block, before.grid)])
    return [one is not Unpaired.NOT_ALIGNED for one in found]
