"""The Spie chart: a habitat's angle is its share of the tumour, and its radius its mean ADC."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from pipelines.findings import Colour
from pipelines.fonts import dejavu
from pipelines.habitat.analysis import Part
from pipelines.habitat.habitats import ADC_SCALE_MM2_S, FAT, HABITATS, HabitatClass

Parts = Mapping[HabitatClass, Part]

SIZE = 900, 830
"""Twice what the page shows, since Pillow draws without anti-aliasing."""
CENTRE = np.array([450, 425])
RADIUS = 385
_LEAST_RADIUS = 0.12
_LEAST_LABELLED = 0.03
_RING, _WORDS, _WHITE = (74, 81, 90), (170, 178, 188), (244, 246, 248)
_HALO: dict[str, Any] = {"stroke_width": 4, "stroke_fill": "black"}


@dataclass(frozen=True)
class _Wedge:
    start: float
    """In turns, clockwise from the top."""
    share: float
    radius: float
    colour: Colour

    @property
    def middle(self) -> float:
        return self.start + self.share / 2

    def spans(self, turn: float) -> bool:
        return self.start <= turn <= self.start + self.share

    @property
    def outline(self) -> list[tuple[float, float]]:
        turns = np.linspace(self.start, self.start + self.share, 2 + int(180 * self.share))
        arc = [_point(turn, self.radius) for turn in turns]
        return arc if self.share > 0.9999 else [_point(0, 0), *arc, _point(0, 0)]


def spie_chart(
    now: Parts, before: Parts | None = None, *, by_adc: bool = True
) -> NDArray[np.uint8]:
    """Draw the Spie chart of a tumour's habitats.

    With `before`, the prior's wedges are laid over the present ones as outlines. Without `by_adc`
    it is a pie chart, with the prior as a smaller pie.
    """
    present = list(_wedges(now, None if by_adc else 0.85))
    prior = list(_wedges(before or {}, None if by_adc else 0.5))
    rings = (1, 2, 3) if by_adc else ()
    image = Image.new("RGB", SIZE)
    draw, font = ImageDraw.Draw(image), ImageFont.truetype(dejavu(False), 32)
    for ring in rings:
        reach = RADIUS * ring / 3
        draw.ellipse([*(CENTRE - reach), *(CENTRE + reach)], outline=_RING, width=2)
    for wedge in present:
        dimmed = tuple(round(level * (0.62 if before else 1)) for level in wedge.colour)
        draw.polygon(wedge.outline, fill=dimmed)
        draw.line(wedge.outline, fill=(0, 0, 0), width=3)
    for wedge in prior:
        draw.line(wedge.outline, fill=(0, 0, 0), width=12, joint="curve")
    for wedge in prior:
        lighter = tuple((3 * level + 255) // 4 for level in wedge.colour)
        draw.line(wedge.outline, fill=lighter, width=6, joint="curve")
    for ring in rings:
        x, y = _point(0, RADIUS * ring / 3)
        draw.text((x, y), str(ring), _WHITE, font, "mm", **_HALO)
    if by_adc:
        draw.text((6, 6), "ADC\n×10⁻³ mm²/s", _WORDS, font)
    bold = ImageFont.truetype(dejavu(True), 38)
    for wedge in present:
        if wedge.share >= _LEAST_LABELLED:
            clear = max(one.radius for one in (wedge, *prior) if one.spans(wedge.middle))
            at = _point(wedge.middle, min(max(clear + 62, 0.55 * RADIUS), RADIUS + 18))
            draw.text(at, f"{wedge.share:.0%}", wedge.colour, bold, "mm", **_HALO)
    return np.asarray(image)


def _wedges(parts: Parts, fixed_reach: float | None) -> Iterator[_Wedge]:
    """Fat's ADC is noise, so its wedge has a fixed radius."""
    start = 0.0
    for habitat, part in parts.items():
        reach = 1 / 6 if habitat is HABITATS[FAT] else (part.adc_mm2_s or 0) / ADC_SCALE_MM2_S
        if part.share > 0.001:
            radius = RADIUS * min(max(fixed_reach or reach, _LEAST_RADIUS), 1.05)
            yield _Wedge(start, part.share, radius, habitat.colour)
        start += part.share


def _point(turn: float, radius: float) -> tuple[float, float]:
    x, y = CENTRE + radius * np.array([np.sin(2 * np.pi * turn), -np.cos(2 * np.pi * turn)])
    return float(x), float(y)
