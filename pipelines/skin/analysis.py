"""Scores lesions whose tiles are still to be read, a few in memory at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from pipelines.arrays import Floats, Pixels
from pipelines.errors import InputError
from pipelines.parallel import in_threads
from pipelines.skin.lesions import Lesions
from pipelines.skin.method.context import traits_of, ugly_duckling_ranks
from pipelines.skin.method.network import TileScorer
from pipelines.skin.method.quality import flaws_of
from pipelines.skin.model import Model, Triage
from pipelines.skin.tiles import SIDE_PX

_BLOCK_TILES = 20


@dataclass(frozen=True)
class Scored:
    """The triage and ugly-duckling rank of each lesion."""

    triage: Triage
    ugly_duckling_ranks: Floats
    tile_problems: dict[int, str]
    """By row, why a tile was not used."""
    spoiled: frozenset[int]
    """The rows among those whose tile is a picture of skin, with hair, darkness or ink."""


def score_lesions(
    model: Model, lesions: Lesions, tiled: Sequence[int], read: Callable[[int], Pixels]
) -> Scored:
    """Score lesions from their tiles and measurements.

    `read` gives the prepared tile of each row of `tiled`, or raises InputError.
    """
    spoiled = set()

    def read_unspoiled(row: int) -> Pixels:
        if flaw := flaws_of((tile := read(row))[None])[0]:
            spoiled.add(row)
            raise InputError(flaw)
        return tile

    logits, traits, problems = score_tiles(model.network, len(lesions), tiled, read_unspoiled)
    triage = model.triage(lesions, logits)
    ranks = ugly_duckling_ranks(lesions.without_measures(triage.is_far), traits)
    return Scored(triage, ranks, problems, frozenset(spoiled))


def score_tiles(
    network: TileScorer | None, count: int, tiled: Sequence[int], read: Callable[[int], Pixels]
) -> tuple[Floats, Floats, dict[int, str]]:
    """The logits and traits of `count` lesions, NaN without a usable tile, and the problems."""
    logits, problems = np.full(count, np.nan), {}
    no_tiles = np.empty((0, SIDE_PX, SIDE_PX, 3), np.uint8)
    traits = np.full((count, traits_of(no_tiles).shape[1]), np.nan)

    def score_block(first: int) -> None:
        tiles = {}
        for row in tiled[first : first + _BLOCK_TILES]:
            try:
                tiles[row] = read(row)
            except InputError as error:
                problems[row] = str(error)
        if rows := list(tiles):
            pixels = np.stack(list(tiles.values()))
            traits[rows] = traits_of(pixels)
            logits[rows] = network.logits(pixels) if network else np.nan

    in_threads(score_block, range(0, len(tiled), _BLOCK_TILES))
    return logits, traits, problems
