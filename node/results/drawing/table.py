"""The legend with each region's numbers: large for one or two regions, a table for more."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from PIL import Image, ImageDraw

from node.results import wording
from node.results.drawing.blocks import WIDTH, draw_lines, rule, strip
from node.results.drawing.text import GREY, SOFT, WHITE, Style, is_drawable
from pipelines.findings import Colour, Region
from pipelines.imaging.grid import Mask

_SWATCH = 32
_GUTTER = 34
_WIDEST_CELL = 400
_HEAD = Style(19, GREY)
_CELL = Style(22, WHITE)
_NAME = Style(26, WHITE, bold=True)
_DETAIL = Style(21, SOFT)
_FIGURE = Style(30, WHITE, bold=True)


@dataclass(frozen=True)
class LegendEntry:
    """One region's row in the table under the pictures."""

    name: str
    colour: Colour | None
    place: str
    values: dict[str, str]
    notes: tuple[str, ...]

    @classmethod
    def of(cls, region: Region, name: str) -> LegendEntry:
        site = region.site.meaning if region.site else ""
        place = f"{region.side} {site.lower()}".strip().capitalize() if region.side else site
        pairs = [(each.label, wording.measurement_text(each)) for each in region.measurements]
        pairs += (
            (f"Probability of {each.concept.meaning}", wording.probability_text(each))
            for each in region.probabilities
        )
        pairs += ((each.concept.meaning, each.value.meaning) for each in region.evaluations)
        values: dict[str, str] = {}
        for heading, value in pairs:
            values[heading] = f"{values[heading]}; {value}" if heading in values else value
        colour = None if region.mask is None else region.colour
        place = "" if place.lower() in name.lower() else place
        return cls(name, colour, place, values, wording.region_notes(region))


def names_and_tags(regions: Sequence[Region]) -> tuple[list[str], dict[Mask, str]]:
    """Name each region, and number them if colour does not tell their outlines apart."""
    described = Counter(region.description for region in regions)
    names = []
    for number, region in enumerate(regions, 1):
        name = region.description or region.name(number)
        if region.description and described[region.description] > 1:
            name = f"{region.name(number)}: {name}"
        names.append(name if is_drawable(name) else f"Region {number}")
    colours = [region.colour for region in regions if region.mask is not None]
    if len(set(colours)) == len(colours):
        return names, {}
    # Labels that are numbered already keep their numbers, which may follow a lesion over time.
    tags = [match[0] if (match := re.search(r"\d+", name)) else "" for name in names]
    if not all(tags) or len(set(tags)) < len(tags):
        tags = [str(number) for number in range(1, len(names) + 1)]
        names = [f"{tag}. {name}" for tag, name in zip(tags, names, strict=True)]
    return names, {r.mask: tag for r, tag in zip(regions, tags, strict=True) if r.mask is not None}


def legend(entries: Sequence[LegendEntry]) -> list[Image.Image]:
    """Draw the table of regions and their measurements."""
    if len(entries) <= 2:
        return [_card(entry) for entry in entries]
    return list(_tables(entries))


def _swatch(image: Image.Image, y: int, colour: Colour | None, style: Style) -> None:
    if colour:
        top = y + style.size - 18
        ImageDraw.Draw(image).rounded_rectangle((0, top, 19, top + 19), 4, fill=colour)


def _card(entry: LegendEntry) -> Image.Image:
    indent = _SWATCH if entry.colour else 0
    name = _NAME.wrap(" · ".join(filter(None, (entry.name, entry.place))), WIDTH - indent)
    texts = [(indent, 0, name, _NAME)]
    x, y = indent, len(name) * _NAME.line_height + 8
    bottom = y
    for heading, value in entry.values.items():
        figure, bracket, detail = value.partition(" (")
        parts = [
            (style.wrap(words, WIDTH - indent), style)
            for words, style in (
                (heading, _HEAD),
                (figure, _FIGURE),
                (detail.removesuffix(")") if bracket else "", _DETAIL),
            )
        ]
        width = max((style.width(line) for lines, style in parts for line in lines), default=0)
        if x + width > WIDTH:
            x, y = indent, bottom + 12
        top = y
        for lines, style in parts:
            texts.append((x, top, lines, style))
            top += len(lines) * style.line_height
        x, bottom = x + round(width) + 56, max(bottom, top)
    image = strip(bottom)
    _swatch(image, 0, entry.colour, _NAME)
    for left, top, lines, style in texts:
        draw_lines(image, left, top, lines, style)
    return image


@dataclass(frozen=True)
class _Column:
    cells: list[list[str]]
    """The lines of the heading, then of each entry."""
    width: float
    is_numeric: bool

    @classmethod
    def of(cls, heading: str, values: list[str]) -> _Column:
        cells = [_CELL.wrap(value, _WIDEST_CELL) for value in values]
        width = max((_CELL.width(line) for lines in cells for line in lines), default=0)
        least = max(width, _HEAD.width(heading) * 0.62, 120, *map(_HEAD.width, heading.split()))
        head = _HEAD.wrap(heading, min(least, _WIDEST_CELL))
        width = max([width, *map(_HEAD.width, head)])
        is_numeric = all(value[:1] in "0123456789-<>" for value in values)
        return cls([head, *cells], width, is_numeric)


def _tables(entries: Sequence[LegendEntry]) -> Iterator[Image.Image]:
    """One table, or several with the names repeated if the columns do not fit across."""
    indent = _SWATCH if any(entry.colour for entry in entries) else 0
    names = _Column.of("", [entry.name for entry in entries])
    names = _Column(names.cells, names.width, is_numeric=False)
    columns = [
        _Column.of(heading, [entry.values.get(heading, "") for entry in entries])
        for heading in dict.fromkeys(heading for entry in entries for heading in entry.values)
    ]
    if any(entry.place for entry in entries):
        columns.insert(0, _Column.of("Site", [entry.place for entry in entries]))
    shown = [names]
    for column in columns:
        if indent + sum(each.width + _GUTTER for each in shown) + column.width > WIDTH:
            yield _table(entries, shown, indent)
            shown = [names]
        shown.append(column)
    yield _table(entries, shown, indent)


def _table(entries: Sequence[LegendEntry], columns: list[_Column], indent: int) -> Image.Image:
    spare = WIDTH - indent - sum(column.width for column in columns)
    gutter = min(spare / max(len(columns) - 1, 1), 4 * _GUTTER)
    styles = [_HEAD] + [_CELL] * len(entries)
    heights = [
        max(len(column.cells[row]) for column in columns) * style.line_height + 9
        for row, style in enumerate(styles)
    ]
    image, y = strip(sum(heights)), 0
    for row, (style, height) in enumerate(zip(styles, heights, strict=True)):
        x = float(indent)
        for column in columns:
            lines = column.cells[row]
            top = y + 4 if row else y + height - 5 - len(lines) * style.line_height
            for number, line in enumerate(lines):
                left = x + column.width - style.width(line) if column.is_numeric else x
                style.draw(image, left, top + number * style.line_height, line)
            x += column.width + gutter
        if row:
            _swatch(image, y + 4, entries[row - 1].colour, style)
        y += height
        image.paste(rule(), (0, y - 1))
    return image
