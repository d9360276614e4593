"""The strips that a page is stacked from. Each is as wide as the page's text."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from statistics import median

import numpy as np
from PIL import Image, ImageDraw

from node.results.drawing.slices import SliceView
from node.results.drawing.text import GREY, RULE, SOFT, Style
from pipelines.findings import Colour, KeyImage, PicturePanel, SlicePanel
from pipelines.imaging.grid import Mask

WIDTH = 1440
_GAP = 12
_PANELS_HEIGHT = 700
"""What the panels may take in all, unless that would make a row lower than `_LOWEST_ROW`."""
_LOWEST_ROW = 220
_HEADING_WIDTH = 170
_HEADING = Style(21, GREY, bold=True)
BODY = Style(23, SOFT)


def strip(height: int) -> Image.Image:
    """Make a blank strip as wide as the page."""
    return Image.new("RGB", (WIDTH, height))


def rule(colour: Colour = RULE, thickness: int = 1) -> Image.Image:
    """Draw a horizontal line as a strip."""
    return Image.new("RGB", (WIDTH, thickness), colour)


def draw_lines(image: Image.Image, x: float, y: float, lines: Sequence[str], style: Style) -> None:
    """Draw lines of text one below another."""
    for number, line in enumerate(lines):
        style.draw(image, x, y + number * style.line_height, line)


def paragraph(text: str, style: Style) -> Image.Image:
    """Draw text as a strip, wrapped to the page."""
    lines = style.wrap(text, WIDTH)
    image = strip(len(lines) * style.line_height)
    draw_lines(image, 0, 0, lines, style)
    return image


def section(heading: str, texts: Sequence[str], style: Style = BODY) -> Image.Image:
    """Draw paragraphs with a heading in the margin; several get bullets."""
    indent = 22 if len(texts) > 1 else 0
    paragraphs = [style.wrap(text, WIDTH - _HEADING_WIDTH - indent) for text in texts]
    image = strip(sum(len(lines) * style.line_height + 4 for lines in paragraphs))
    _HEADING.draw(image, 0, style.size - _HEADING.size, heading)
    y = 0
    for lines in paragraphs:
        if indent:
            style.draw(image, _HEADING_WIDTH, y, "•")
        draw_lines(image, _HEADING_WIDTH + indent, y, lines, style)
        y += len(lines) * style.line_height + 4
    return image


def panel_rows(key_image: KeyImage, tags: Mapping[Mask, str]) -> list[Image.Image]:
    """Draw a key image's panels side by side, in rows."""
    panels = key_image.panels
    if not panels:
        return []
    columns = max(1, min(key_image.columns, len(panels)))
    width = (WIDTH - _GAP * (columns - 1)) // columns
    tallest = max(_PANELS_HEIGHT // -(-len(panels) // columns), _LOWEST_ROW)
    views = [SliceView(p, tags) if isinstance(p, SlicePanel) else _PictureView(p) for p in panels]
    caption_style = Style(21 if width > 320 else 18, SOFT)
    rows = []
    for first in range(0, len(panels), columns):
        in_row = views[first : first + columns]
        # Slices set the height; charts and photographs fit themselves to it.
        leading = [view for view in in_row if isinstance(view, SliceView)] or in_row
        height = min(round(width * max(median(view.aspect for view in leading), 0.45)), tallest)
        captions = [
            caption_style.wrap(p.caption, width - 8) for p in panels[first : first + columns]
        ]
        image = strip(height + 6 + max(map(len, captions)) * caption_style.line_height)
        x = (columns - len(in_row)) * (width + _GAP) // 2
        for view, lines in zip(in_row, captions, strict=True):
            image.paste(view.draw(width, height), (x, 0))
            if isinstance(view, SliceView):
                ImageDraw.Draw(image).rectangle((x, 0, x + width - 1, height - 1), outline=RULE)
            for number, line in enumerate(lines):
                left = x + (width - caption_style.width(line)) / 2
                caption_style.draw(
                    image, left, height + 6 + number * caption_style.line_height, line
                )
            x += width + _GAP
        rows.append(image)
    return rows


class _PictureView:
    def __init__(self, panel: PicturePanel) -> None:
        self._panel = panel
        self.aspect = panel.rgb.shape[0] / panel.rgb.shape[1]

    def draw(self, width: int, height: int) -> Image.Image:
        source = Image.fromarray(np.ascontiguousarray(self._panel.rgb)).convert("RGB")
        scale = min(width / source.width, height / source.height)
        size = (max(round(source.width * scale), 1), max(round(source.height * scale), 1))
        fitted = source.resize(size, Image.Resampling.BICUBIC, reducing_gap=3)
        if self._panel.frame:
            border = (0, 0, fitted.width - 1, fitted.height - 1)
            ImageDraw.Draw(fitted).rectangle(border, outline=self._panel.frame, width=5)
        picture = Image.new("RGB", (width, height))
        picture.paste(fitted, ((width - fitted.width) // 2, (height - fitted.height) // 2))
        return picture
