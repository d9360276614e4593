"""Finds the tiles whose hair, darkness or ink would decide their score.

Each is looked for in the skin around the lesion, so a dark or blue lesion is not taken for one.
"""

import numpy as np

from pipelines.arrays import Floats, Pixels, Values
from pipelines.skin.tiles import SIDE_PX

_BLOCK_PX = 8
_BLOCKS = SIDE_PX // _BLOCK_PX
_OFFSETS_PX = np.arange(SIDE_PX) - (SIDE_PX - 1) / 2
_AROUND = np.hypot(_OFFSETS_PX[:, None], _OFFSETS_PX) > 36
_BLOCKS_AROUND = _AROUND[_BLOCK_PX // 2 :: _BLOCK_PX, _BLOCK_PX // 2 :: _BLOCK_PX]

_DARKEST_RED = 95
_STREAK_PER_PX = 0.03
_MOST_STREAKED = 0.6
_MOST_INK = 0.02


def flaws_of(tiles: Pixels) -> list[str]:
    """Why each prepared tile must not be scored; empty if it may be."""
    around = tiles[:, ::2, ::2][:, _AROUND[::2, ::2]].astype(np.float32)
    skin = np.median(around, axis=1)
    flaws = {
        "it is darker than the model knows": skin[:, 0] < _DARKEST_RED,
        "hair or glare covers it": _streaked_share(tiles) > _MOST_STREAKED,
        "it shows ink, clothing or deep shadow": _ink_share(around, skin) > _MOST_INK,
    }
    return list(map(str, np.select(list(flaws.values()), list(flaws), "")))


def _streaked_share(tiles: Pixels) -> Floats:
    """The share of blocks with strong, fine edges that run one way."""
    light = np.log(tiles[..., 0] + np.float32(8))
    down, across = np.gradient(light, axis=(1, 2))

    def by_block(values: Floats) -> Floats:
        blocks = values.reshape(-1, _BLOCKS, _BLOCK_PX, _BLOCKS, _BLOCK_PX)
        return np.asarray(blocks.sum(axis=2).sum(axis=3)[:, _BLOCKS_AROUND] / _BLOCK_PX**2)

    # A hair has two edges, whose slopes cancel. Those of shading or a lesion's border do not.
    slope = by_block(across) + 1j * by_block(down)
    oriented = by_block(across**2 - down**2) + 2j * by_block(across * down) - slope**2
    return np.asarray((np.abs(oriented) > _STREAK_PER_PX**2).mean(axis=1))


def _ink_share(around: Values, skin: Values) -> Floats:
    """Melanin takes more blue than red from the skin's colour, and ink does not."""
    red, _, blue = np.moveaxis(np.log((around + 8) / (skin[:, None] + 8)), -1, 0)
    # The scanner fills with black what lies past its picture's edge, and the network knows that.
    is_picture = around.max(axis=2) > 12
    is_ink = (red < -0.5) & (blue > red + 0.1) & is_picture
    return np.asarray(is_ink.mean(axis=1))
