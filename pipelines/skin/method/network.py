"""Runs the tile network with ONNX Runtime."""

from functools import cached_property
from typing import Any

import numpy as np

from pipelines.arrays import Floats, Pixels
from pipelines.errors import InputError
from pipelines.learning.onnx_session import open_session
from pipelines.skin.tiles import SIDE_PX

INPUT = "tiles"
BATCH = 4
"""Always this many, so that a tile's arithmetic is the same whatever is scored beside it."""


class TileScorer:
    """Takes `BATCH` prepared tiles as bytes, and gives a logit for each."""

    def __init__(self, onnx: bytes) -> None:
        self.onnx = onnx

    @cached_property
    def _session(self) -> Any:
        session = open_session(self.onnx)
        shapes = [(one.name, one.shape) for one in session.get_inputs()]
        if shapes != [(INPUT, [BATCH, SIDE_PX, SIDE_PX, 3])]:
            raise InputError("The model's network does not take coread's tiles")
        return session

    def logits(self, tiles: Pixels) -> Floats:
        """On one core; several threads may call it at once."""
        padded = np.resize(tiles, (-(-len(tiles) // BATCH), BATCH, *tiles.shape[1:]))
        logits = [self._session.run(None, {INPUT: batch})[0] for batch in padded]
        return np.concatenate(logits, dtype=float)[: len(tiles)]
