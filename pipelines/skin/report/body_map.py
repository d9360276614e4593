"""Draws the body from the front and from the back, with the lesions to review numbered on it."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from pipelines.arrays import Floats, Pixels
from pipelines.fonts import dejavu
from pipelines.skin.method.body import BODY, Placement
from pipelines.skin.report.review import ReviewedLesion

MOST_NUMBERS = 100

_WIDTH, _HEIGHT = 714, 800
_FINER = 2
_PX_PER_MM = 0.41
_SKIN, _DOT, _WORDS = (52, 52, 58), (125, 125, 130), (200, 200, 200)
_LABEL_PX = np.array([31, 19])
_OFFSETS_PX = np.array(
    [
        (reach * np.cos(turn), 0.8 * reach * np.sin(turn))
        for reach in range(20, 220, 12)
        for turn in np.linspace(0, 2 * np.pi, 16, endpoint=False)
    ]
)


def on_page(points_mm: Floats, *, from_behind: bool) -> Floats:
    """Pixels from the top left. From the front, the patient's right is on the viewer's left."""
    scale = _PX_PER_MM * np.array([1 if from_behind else -1, -1])
    return np.asarray(points_mm[:, :2] * scale + (_WIDTH / 2, _HEIGHT - 12))


def body_map(
    placement: Placement, marked: Sequence[ReviewedLesion], *, from_behind: bool
) -> Pixels:
    """One view. Every lesion is a dot, and the first `MOST_NUMBERS` of `marked` have numbers."""
    image = Image.new("RGB", (_FINER * _WIDTH, _FINER * _HEIGHT))
    draw, font = ImageDraw.Draw(image), ImageFont.truetype(dejavu(True), 16 * _FINER)
    for part in BODY:
        centres, radii = part.along(np.linspace(0, 1, 40))
        for centre, radius in zip(on_page(centres, from_behind=from_behind), radii, strict=True):
            draw.circle(tuple(_FINER * centre), _FINER * _PX_PER_MM * radius, _SKIN)
    sides = ("Patient's left", "Patient's right")[:: 1 if from_behind else -1]
    for words, x in zip(sides, (0.2, 0.8), strict=True):
        draw.text((x * image.width, 60), words, _WORDS, font, "mm")

    points = on_page(placement.points_mm, from_behind=from_behind)
    in_view = ~np.isnan(points[:, 0]) & (placement.is_behind == from_behind)
    for point in points[in_view]:
        draw.circle(tuple(_FINER * point), 1.5 * _FINER, _DOT)
    numbered = [one for one in marked[:MOST_NUMBERS] if in_view[one.row]]
    dots = points[[one.row for one in numbered]]
    labels = _label_places(dots)
    for one, dot, label in zip(numbered, dots, labels, strict=True):
        draw.line((tuple(_FINER * dot), tuple(_FINER * label)), one.colour, _FINER)
    for one in (one for one in reversed(marked) if in_view[one.row]):
        draw.circle(tuple(_FINER * points[one.row]), 4 * _FINER, one.colour)
    for one, label in zip(numbered, labels, strict=True):
        at, words = tuple(_FINER * label), str(one.number)
        draw.text(at, words, one.colour, font, "mm", stroke_width=3 * _FINER, stroke_fill="black")
    return np.asarray(image.reduce(_FINER))


def _label_places(dots: Floats) -> Floats:
    """For each dot in turn, the nearest place that covers no dot and no earlier label."""
    labels = np.empty_like(dots)
    for at, dot in enumerate(dots):
        tried = dot + _OFFSETS_PX
        clashes = (np.abs(tried[:, None] - labels[:at]) < _LABEL_PX).all(axis=2).sum(axis=1)
        clashes += (np.abs(tried[:, None] - dots) < _LABEL_PX / 2 + 4).all(axis=2).sum(axis=1)
        clashes += ((tried < _LABEL_PX) | (tried > (_WIDTH, _HEIGHT) - _LABEL_PX)).any(axis=1)
        labels[at] = tried[clashes.argmin()]
    return labels
