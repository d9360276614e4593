"""CNO on simulated pairs.

Three unmarked visits give three pairs: unchanged must be `stable`, with an ill-defined lesion of 2
to 4 mL added `worse`, and with it removed `improved`. The visits differ in pose, growth, geometry,
effusion, vessel flow and fat suppression.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from pipelines.cno import phantom
from pipelines.cno.method.comparison import compare
from pipelines.cno.method.response import response_of
from pipelines.cno.method.stations import Station, load_stations
from validation.figures import DataSet, Figure, Used, share

SEEDS = range(40_000, 40_048)
LEGS = DataSet("Phantom legs, two stations", is_phantom=True)
RATIOS = ((1.2, 1.6), (1.6, 2.4))


def run() -> Iterator[Figure]:
    right = np.array([_right(seed) for seed in SEEDS])
    yield Figure("CNO: unchanged is stable", share(right[:, 0]), LEGS, len(right), Used.NO, ".0%")
    for at, (low, high) in enumerate(RATIOS):
        what = f"CNO: a lesion {low} to {high} times marrow comes and goes"
        both = right[at::2, 1:].all(axis=1)
        yield Figure(what, share(both), LEGS, len(both), Used.NO, ".0%")


def _right(seed: int) -> list[bool]:
    rng = np.random.default_rng(seed)
    volumes_ml = rng.uniform(2, 4, 1 + seed % 3).tolist()
    *standing, lesion = phantom.spread_oedema(rng, volumes_ml, RATIOS[seed % 2])
    visits = [
        phantom.draw_visit(rng, oedema, growth=rng.uniform(1, 1.05))
        for oedema in (standing, standing, [*standing, lesion])
    ]
    with TemporaryDirectory() as folder:
        first, again, ill = (
            load_stations(phantom.write_visit(Path(folder), seed, number, visit).stacks)
            for number, visit in enumerate(visits)
        )
        pairs = {"stable": (first, again), "worse": (first, ill), "improved": (ill, again)}
        return [_answer(*pair) == truth for truth, pair in pairs.items()]


def _answer(earlier: list[Station], later: list[Station]) -> str:
    # A station remembers what it has been compared with, so each pair gets copies.
    comparison = compare([replace(one) for one in later], [replace(one) for one in earlier], {})
    return response_of(comparison.lesions).value if comparison.middles else "indeterminate"
