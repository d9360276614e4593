"""Growing an outline from other marks, and on phantoms.

Each mark is computed from the published outline, so it is better placed than a reader's. No real
lipoma was measured, so the sarcomas' shapes stand in, as a capsule one pixel thick within even fat.
"""

from collections.abc import Iterator
from itertools import product

from pipelines.regions.growing.estimate import CT, MR
from pipelines.regions.growing.grow import grow
from pipelines.regions.marks import Shape
from testbed.fat import in_fat
from testbed.lesions import KINDS, edge_to_edge, mark_on, painted_lesion
from testbed.sarcomas import blind_to, read_sarcomas
from validation.figures import SARCOMAS, DataSet, Figure, Used
from validation.studies._growths import Outcome, accuracy

PAINTED = DataSet("Painted lesions of six kinds, on MR and CT", is_phantom=True)
REPAINTED = DataSet("Sarcomas repainted as fat", is_phantom=True)
_SHAPES = {Shape.ELLIPSE: "an ellipse", Shape.POLYGON: "a polygon", Shape.POINT: "a point"}


def run() -> Iterator[Figure]:
    cases = [*read_sarcomas()]
    for shape, name in _SHAPES.items():
        outcomes = [
            Outcome(str(number), truth, grow(mark_on(truth, shape), volume, blind_to(number)))
            for number, (volume, truth) in enumerate(cases)
        ]
        yield from accuracy(f"from {name}", outcomes, SARCOMAS, Used.YES)
    outcomes = []
    for number, (volume, truth) in enumerate(cases):
        growth = grow(edge_to_edge(truth), in_fat(volume, truth, 1000, 0.7), blind_to(number))
        outcomes.append(Outcome(str(number), truth, growth))
    yield from accuracy("from a line across a lipoma in fat", outcomes, REPAINTED, Used.YES)
    outcomes = []
    for kind, seed in product(KINDS, (200, 201)):
        volume, truth = painted_lesion(kind, seed)
        growth = grow(edge_to_edge(truth), volume, CT if "CT" in kind else MR)
        outcomes.append(Outcome(f"{kind} {seed}", truth, growth))
    yield from accuracy("from a line", outcomes, PAINTED, Used.NO)
