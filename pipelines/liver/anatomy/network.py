"""Runs the anatomy network, which labels one axial slice from it and four of its neighbours."""

from collections.abc import Sequence
from enum import IntEnum
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from pipelines.arrays import Values
from pipelines.learning.onnx_session import open_session
from pipelines.parallel import in_threads

WEIGHTS = Path(__file__).with_name("anatomy.onnx")
SPACING_MM = (5.0, 2.5, 2.5)
NEIGHBOURS = (-3, -1, 0, 1, 3)
WINDOW_HU = (-160, 240)

_STRIDE = 16
_SCOUTING_STEP = 4
_LEAST_PIXELS = 40


class Organ(IntEnum):
    """The network's classes."""

    NONE = 0
    LIVER = 1
    SPLEEN = 2
    AORTA = 3
    GALLBLADDER = 4


@cache
def session_of(weights: Path) -> Any:
    """A shipped network, loaded once."""
    return open_session(weights.read_bytes())


def predict(weights: Path, values: Values, index: int, neighbours: Sequence[int]) -> Values:
    """A network's probabilities on one slice, as (class, row, column). End slices repeat."""
    _, rows, columns = values.shape
    image = values[np.clip(np.add(neighbours, index), 0, len(values) - 1)]
    image = np.pad(image, ((0, 0), (0, -rows % _STRIDE), (0, -columns % _STRIDE)), "edge")
    (shares,) = session_of(weights).run(None, {"image": image[None]})
    return np.asarray(shares[0, :, :rows, :columns])


def organ_shares(hu: Values) -> tuple[slice, Values]:
    """The slices around the liver, and the probabilities on them as (organ, slice, row, column).

    Every fourth slice is looked at first, so that a whole body costs little more than an abdomen.
    """

    def on(index: int) -> Values:
        return predict(WEIGHTS, hu, index, NEIGHBOURS)

    scouts = range(min(_SCOUTING_STEP, len(hu)) // 2, len(hu), _SCOUTING_STEP)
    areas = np.array(in_threads(lambda at: (on(at)[Organ.LIVER] > 0.5).sum(), scouts))
    runs = np.cumsum(areas < _LEAST_PIXELS)
    run = np.array(scouts)[runs == np.bincount(runs, areas + 1e-3).argmax()]
    # The run begins with the empty slice below it. A spleen may reach beyond the liver.
    span = slice(max(run[0] - _SCOUTING_STEP, 0), min(run[-1] + 2 * _SCOUTING_STEP + 1, len(hu)))
    return span, np.stack(in_threads(on, range(span.start, span.stop)), axis=1)
