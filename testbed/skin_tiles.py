"""Real skin tiles with hair, a dark exposure or a tattoo drawn in."""

from collections.abc import Callable

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from pipelines.arrays import Pixels

_FINER = 3
_INKS = ((25, 30, 45), (20, 20, 22), (30, 60, 70), (35, 45, 95))


def hairy(tile: Pixels, random: np.random.Generator) -> Pixels:
    """Crossed by 15 to 40 dark hairs, 0.1 to 0.2 mm wide."""
    return _stroked(tile, random, random.integers(15, 41), (0.007, 0.014), (35, 25, 20), 0.2)


def dark(tile: Pixels, random: np.random.Generator) -> Pixels:
    """With 25% to 45% of its pixel values."""
    return (tile * random.uniform(0.25, 0.45)).astype(np.uint8)


def tattooed(tile: Pixels, random: np.random.Generator) -> Pixels:
    """Crossed by one stroke of black, blue or green ink, 0.6 to 2 mm wide."""
    return _stroked(tile, random, 1, (0.04, 0.13), _INKS[random.integers(len(_INKS))], 1)


SPOILERS: dict[str, Callable[[Pixels, np.random.Generator], Pixels]] = {
    "hair": hairy,
    "a dark exposure": dark,
    "a tattoo": tattooed,
}


def _stroked(
    tile: Pixels,
    random: np.random.Generator,
    count: int,
    widths: tuple[float, float],
    colour: tuple[int, int, int],
    blur_px: float,
) -> Pixels:
    side = _FINER * len(tile)
    cover, along = Image.new("L", (side, side)), np.linspace(-0.8, 0.8, 24)
    for _ in range(count):
        turn = np.exp(2j * np.pi * random.random())
        line = turn * (along + 1j * (random.uniform(-0.4, 0.4) + random.normal(0, 0.3) * along**2))
        points = [(side * (0.5 + p.real), side * (0.5 + p.imag)) for p in line]
        ImageDraw.Draw(cover).line(points, 255, round(side * random.uniform(*widths)), "curve")
    blurred = cover.reduce(_FINER).filter(ImageFilter.GaussianBlur(blur_px))
    share = random.uniform(0.7, 0.95) * np.asarray(blurred)[..., None] / 255
    return np.asarray(tile * (1 - share) + share * colour, dtype=np.uint8)
