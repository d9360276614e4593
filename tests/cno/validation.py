"""Accuracy of the default method on simulated pairs: `python -m tests.cno.validation --help`.

Each seed gives three visits of one patient: two without the test lesion and one with it. So it
gives an unchanged pair, an implanted pair and, in the other order, a removed pair.
"""

import argparse
import tempfile
from collections import Counter, defaultdict
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from pipelines.cno import phantom
from pipelines.cno.method.response import Response, compare, response_of
from pipelines.cno.method.stations import load_stations
from pipelines.imaging.reading import read_studies
from pipelines.imaging.study import Kind
from pipelines.phantoms.encoding import Image
from testbed.rescans import implant, pick_place, read_image, rescan
from tests.conftest import SHARED_DATA

# The middle of the femur's marrow on three slices of the thigh, model-labelled.
FEMUR = np.array([[6, 131, 236], [18, 139, 240], [29, 167, 238]])


@cache
def source(name):
    if name == "brain":
        return read_image(SHARED_DATA / "pyradiomics-baseline" / "brain1_image.nrrd")
    folder = {"breast": "contrast-breast", "thigh-t1": "sarcoma-thigh/MR_T1/image"}
    (study,) = read_studies([SHARED_DATA / folder.get(name, "sarcoma-thigh/MR_T2/image")])
    return study.stacks[-1].load()


def draw_child(seed, rng):
    *standing, lesion = phantom.spread_oedema(rng, [*rng.uniform(1, 4, seed % 3), 1.0])
    growths = (1, *rng.uniform(1, 1.05, 2))
    visits = zip((standing, standing, [*standing, lesion]), growths, strict=True)
    return [phantom.draw_visit(rng, oedema, growth=grown) for oedema, grown in visits]


def write_visits(name, seed, folder):
    """Without the lesion, without it again, and with it."""
    rng = np.random.default_rng([seed, *name.encode()])
    if name == "phantom":
        visits = enumerate(draw_child(seed, rng))
        return [phantom.write_visit(folder, seed, number, visit) for number, visit in visits]
    volume = source(name)
    if name == "thigh-marrow":
        level = rng.uniform(7, 29)
        index = np.array([np.interp(level, FEMUR[:, 0], axis) for axis in FEMUR.T])
    else:
        index = pick_place(volume, rng)
    ill = implant(volume, index, ratio=rng.uniform(2, 4))
    scans = [rescan(volume, rng, moved=seed % 2 == 1), rescan(volume, rng), rescan(ill, rng)]
    return [
        phantom.study_of(seed, number).write(folder, [Image(scan, Kind.STIR)])
        for number, scan in enumerate(scans)
    ]


def answer(earlier, later):
    # A station remembers what it has been compared with, so each pair gets copies.
    comparison = compare([replace(one) for one in later], [replace(one) for one in earlier], {})
    return response_of(comparison.lesions) if comparison.middles else Response.INDETERMINATE


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    names = ["phantom", "thigh-marrow", "thigh", "breast", "brain", "thigh-t1"]
    parser.add_argument("sources", nargs="+", choices=names)
    parser.add_argument("--first-seed", type=int, default=40_000)
    parser.add_argument("--seeds", type=int, default=40)
    options = parser.parse_args()
    tallies = {name: defaultdict(Counter) for name in options.sources}
    for seed in range(options.first_seed, options.first_seed + options.seeds):
        for name, tally in tallies.items():
            with tempfile.TemporaryDirectory() as folder:
                visits = write_visits(name, seed, Path(folder))
                first, again, ill = (load_stations(visit.stacks) for visit in visits)
                tally["unchanged"][answer(first, again).value] += 1
                tally["implanted"][answer(first, ill).value] += 1
                tally["removed"][answer(ill, again).value] += 1
            print(seed, name, {pair: dict(counts) for pair, counts in tally.items()}, flush=True)


if __name__ == "__main__":
    main()
