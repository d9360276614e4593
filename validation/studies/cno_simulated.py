"""CNO on simulated pairs.

No CNO patient and no true repeat scan has been measured. Each seed gives three visits, and so three
pairs: unchanged must be `stable`, with 1 mL implanted `worse`, and with it removed `improved`. The
rules were set on lower seeds. Known failures include faint lesions, and failed fat suppression
beside a joint.

Phantom visits differ in each leg's pose, growth, table position, matrix, slices, station borders,
effusion, vessel flow and fat suppression; lesions are 2 to 5 times as bright as muscle. The thigh
is one patient's fat-saturated T2, turned, shifted, bent and grown, with new bias, gain and noise;
lesions are 2 to 4 times as bright as muscle or what they replace. A copy differs less from its
source than a true repeat scan would.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from pipelines.cno.method.response import compare, response_of
from pipelines.cno.method.stations import Station, load_stations
from testbed.cno import write_visits
from validation.figures import DataSet, Figure, Used, share

SEEDS = range(40_000, 40_020)
SOURCES = {
    "phantom": ("Phantom legs, two stations", Used.NO),
    "thigh-marrow": ("Rescans of the thigh, lesion in marrow", Used.YES),
    "thigh": ("Rescans of the thigh, lesion in any tissue", Used.YES),
}


def run() -> Iterator[Figure]:
    for source, (name, used) in SOURCES.items():
        right = share([_all_right(source, seed) for seed in SEEDS])
        data = DataSet(name, is_phantom=True)
        yield Figure("CNO: all three pairs right", right, data, len(SEEDS), used, ".0%")


def _all_right(source: str, seed: int) -> bool:
    with TemporaryDirectory() as folder:
        visits = write_visits(source, seed, Path(folder))
        first, again, ill = (load_stations(visit.stacks) for visit in visits)
        answers = [_answer(first, again), _answer(first, ill), _answer(ill, again)]
    return answers == ["stable", "worse", "improved"]


def _answer(earlier: list[Station], later: list[Station]) -> str:
    # A station remembers what it has been compared with, so each pair gets copies.
    comparison = compare([replace(one) for one in later], [replace(one) for one in earlier], {})
    return response_of(comparison.lesions).value if comparison.middles else "indeterminate"
