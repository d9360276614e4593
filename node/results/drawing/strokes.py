"""Outlines and calipers over a picture. Paths are (x, y) in its pixels."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from node.results.drawing.text import BLACK, Style
from pipelines.arrays import Floats
from pipelines.findings import Colour, Line

_SUPERSAMPLING = 3
_TICK = 5
_SMOOTH_POINTS = 100
"""A path with this many has no corners that need rounding."""


def stroke(
    picture: Image.Image, paths: Sequence[Floats], colour: Colour, line_width: int = 2
) -> None:
    """Draw paths. Pillow's lines are jagged, so they are drawn large and reduced."""
    if not paths:
        return
    points = np.concatenate(paths)
    start = np.maximum(np.floor(points.min(axis=0)) - line_width, 0).astype(int)
    stop = np.minimum(np.ceil(points.max(axis=0)) + line_width, picture.size).astype(int)
    if (stop <= start).any():
        return
    width, height = ((stop - start) * _SUPERSAMPLING).tolist()
    coverage = Image.new("L", (width, height))
    pen = ImageDraw.Draw(coverage)
    for path in paths:
        large = ((path - start) * _SUPERSAMPLING).ravel().tolist()
        joint = "curve" if len(path) < _SMOOTH_POINTS else None
        pen.line(large, fill=255, width=line_width * _SUPERSAMPLING, joint=joint)
    picture.paste(colour, (int(start[0]), int(start[1])), coverage.reduce(_SUPERSAMPLING))


def draw_tag(picture: Image.Image, paths: Sequence[Floats], colour: Colour, tag: str) -> None:
    """Write an outline's number at its top right."""
    if paths and tag:
        points, style = np.concatenate(paths), Style(18, colour, bold=True)
        x, y = points[(points[:, 0] - points[:, 1]).argmax()]
        _write(picture, style, tag, x + 2, y - style.line_height + 2)


def draw_calipers(picture: Image.Image, lines: Sequence[Line], paths: Sequence[Floats]) -> None:
    """Draw each line along its path, with its label beyond the end that has more room."""
    for line, path in zip(lines, paths, strict=True):
        stroke(picture, [path, *_ticks(path)], BLACK, 4)  # or it would not show on fat
        stroke(picture, [path, *_ticks(path)], line.colour)
    taken: list[Floats] = []
    for line, path in zip(lines, paths, strict=True):
        if not line.label:
            continue
        style = Style(20, line.colour, bold=True)
        half = np.array([style.width(line.label), style.line_height]) / 2
        places = [
            end + (half + _TICK) * outward / np.abs(outward).max()
            for end, outward in ((path[-1], _direction(path)), (path[0], -_direction(path)))
        ]
        # Orientation letters and the scale stand near the picture's edges.
        room = [
            min(
                (np.minimum(place, picture.size - place) - half).min(),
                *(4 * (np.abs(place - other) - 2 * half).max() for other in taken),
                np.inf,
            )
            for place in places
        ]
        taken.append(places[int(np.argmax(room))])
        _write(picture, style, line.label, *(taken[-1] - half))


def _direction(path: Floats) -> Floats:
    step = path[-1] - path[0]
    return np.asarray(step / np.linalg.norm(step)) if step.any() else np.array([1.0, 0.0])


def _ticks(path: Floats) -> list[Floats]:
    if len(path) > 2:
        return []
    along = _TICK * _direction(path)
    arms = [along[::-1] * (1, -1), *[along] * (len(path) == 1)]
    return [np.array([end - arm, end + arm]) for end in path for arm in arms]


def _write(picture: Image.Image, style: Style, words: str, x: float, y: float) -> None:
    x = min(max(x, 2), picture.width - style.width(words) - 2)
    style.draw(picture, x, min(max(y, 0), picture.height - style.line_height), words, halo=True)
