"""Whole pages: the findings, or a notice that there are none."""

from __future__ import annotations

import string
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from PIL import Image, ImageDraw

from node.results.author import Author
from node.results.drawing.blocks import (
    BODY,
    WIDTH,
    draw_lines,
    panel_rows,
    paragraph,
    rule,
    section,
    strip,
)
from node.results.drawing.table import LegendEntry, legend, names_and_tags
from node.results.drawing.text import AMBER, BLACK, GREY, RED, WHITE, Style
from node.results.wording import PREFIX, RESEARCH_NOTICE
from pipelines.findings import Findings, KeyImage, Overlay, SlicePanel
from pipelines.imaging.grid import Grid, Mask, Volume

_MARGIN = 48
_TOP, _BOTTOM = 112, 80
"""Left blank, since viewers print their own text in the corners."""
_TOP_SHARE = 0.1
"""Of a tall page's content, whose margin would otherwise shrink with it."""
_STORED_SCALE = 0.75
"""A viewer shows no more pixels than this leaves, and the rest would be a third of the bytes."""
_SPACE = 18
_FIRST_PAGE_ROWS = 8
"""More would make the page so tall that a viewer shrinks its type past reading."""
_FURTHER_PAGE_ROWS = 25
_FURTHER_PAGES = 4
_TITLE = Style(34, WHITE, bold=True)
_SUBTITLE = Style(23, GREY)
_SUMMARY = Style(30, WHITE)
_BADGE = Style(20, BLACK, bold=True)
_NOTICE = Style(20, AMBER)
_FOOTER = Style(18, GREY)


@dataclass(frozen=True)
class Letterhead:
    """What heads every page of a result."""

    title: str
    badge: str
    signature: str

    @classmethod
    def of(cls, author: Author) -> Letterhead:
        algorithm = author.algorithm
        signature = f"{algorithm.name} {', model '.join(algorithm.versions)}"
        return cls(
            author.title,
            f"{PREFIX} · PHANTOM" if author.is_phantom else PREFIX,
            f"{signature} · {author.created.astimezone():%Y-%m-%d %H:%M}",
        )


def draw_findings(
    findings: Findings, letterhead: Letterhead, notes: Sequence[str]
) -> list[Image.Image]:
    """Draw the findings as pages.

    Each page stands alone, with the summary, evidence and notes, since it may be shown alone.
    """
    key_images = findings.key_images or (KeyImage(panels=()),)
    # By identity, since regions hold arrays.
    regions = {id(r): r for r in chain(findings.regions, *(k.regions or () for k in key_images))}
    names, tags = names_and_tags(list(regions.values()))
    name_of = dict(zip(regions, names, strict=True))

    def entries(keys: Sequence[int]) -> list[LegendEntry]:
        return [LegendEntry.of(regions[key], name_of[key]) for key in keys]

    bodies: list[tuple[str, list[Image.Image], Sequence[LegendEntry]]] = []
    is_tabulated: dict[int, bool] = {}
    for key_image in key_images:
        keys = list(map(id, findings.regions if key_image.regions is None else key_image.regions))
        blocks = panel_rows(key_image, tags)
        room = _FIRST_PAGE_ROWS if blocks else _FURTHER_PAGE_ROWS
        if len(blocks) > 2 and len(keys) > room:
            room = 0  # a contact sheet fills its page
        for position, key in enumerate(keys):
            is_tabulated[key] = is_tabulated.get(key) or position < room
        shown = entries(keys[:room])
        blocks += legend(shown)
        if len(keys) > room:
            words = f"{len(keys) - room} more" if room else "The measurements are"
            blocks.append(paragraph(f"{words} on the other pages.", BODY))
        bodies.append((key_image.subtitle, blocks, shown))

    rest = [key for key, done in is_tabulated.items() if not done]
    most = _FURTHER_PAGES * _FURTHER_PAGE_ROWS
    for first in range(0, min(len(rest), most), _FURTHER_PAGE_ROWS):
        shown = entries(rest[first : first + _FURTHER_PAGE_ROWS])
        bodies.append(("Measurements", legend(shown), shown))
    if len(rest) > most:
        bodies[-1][1].append(paragraph(f"{len(rest) - most} more in the structured report.", BODY))

    summary = paragraph(findings.summary, _SUMMARY)
    evidence = [section("Evidence", [findings.model.sentence])] if findings.model else []
    return [
        _page(
            letterhead,
            subtitle,
            [summary, *blocks, *evidence, *_notes([*findings.notes, *_entry_notes(shown), *notes])],
            f" · page {number} of {len(bodies)}" if len(bodies) > 1 else "",
        )
        for number, (subtitle, blocks, shown) in enumerate(bodies, 1)
    ]


def draw_notice(
    headline: str,
    reason: str,
    advice: str,
    letterhead: Letterhead,
    notes: Sequence[str] = (),
    *,
    urgent: bool = False,
) -> Image.Image:
    """Draw a page of words alone, for a refusal or a withdrawal."""
    large = Style(32, WHITE)
    blocks = [strip(50), paragraph(headline, Style(72, RED if urgent else AMBER, bold=True))]
    blocks += [strip(10), section("Why", [reason], large)]
    if advice:
        blocks += [strip(4), section("What to do", [advice], large)]
    return _page(letterhead, "", [*blocks, strip(40), *_notes(notes)], "")


def warm() -> None:
    """Load the fonts and libraries that drawing needs."""
    grid = Grid.axial((1, 8, 8), (1, 1, 1))
    values = np.eye(8, dtype=np.float32)[None]
    overlay = Overlay(Mask.of(values, grid), WHITE)
    panel = SlicePanel(volume=Volume(values, grid), index=0, overlays=(overlay,))
    words = f"{string.ascii_letters} {string.digits}"
    findings = Findings(summary=words, key_images=(KeyImage(panels=(panel,)),))
    draw_findings(findings, Letterhead(words, PREFIX, words), [words])


def _entry_notes(entries: Sequence[LegendEntry]) -> list[str]:
    """Each note once, after the names of the regions that it is about."""
    about: dict[str, list[str]] = {}
    for entry in entries:
        for note in entry.notes:
            about.setdefault(note, []).append(entry.name)
    return [
        note if len(names) == len(entries) else f"{', '.join(names)}: {note}"
        for note, names in about.items()
    ]


def _notes(notes: Sequence[str]) -> list[Image.Image]:
    return [section("Notes", list(dict.fromkeys(notes)))] if notes else []


def _page(
    letterhead: Letterhead, subtitle: str, body: list[Image.Image], page_number: str
) -> Image.Image:
    blocks = [_header(letterhead, subtitle), rule(), *body, rule()]
    blocks.append(_footer(letterhead.signature + page_number))
    content_height = sum(block.height + _SPACE for block in blocks) - _SPACE
    y = max(_TOP, round(_TOP_SHARE * content_height))
    height = y + content_height + _BOTTOM
    page = Image.new("RGB", (WIDTH + 2 * _MARGIN, height))
    for block in blocks:
        page.paste(block, (_MARGIN, y))
        y += block.height + _SPACE
    width, height = (2 * round(_STORED_SCALE * side / 2) for side in page.size)
    return page.resize((width, height), Image.Resampling.HAMMING)


def _header(letterhead: Letterhead, subtitle: str) -> Image.Image:
    badge_width = round(_BADGE.width(letterhead.badge)) + 28
    room = WIDTH - badge_width - 24
    lines = [(line, _TITLE) for line in _TITLE.wrap(letterhead.title, room)]
    lines += ((line, _SUBTITLE) for line in _SUBTITLE.wrap(subtitle, room))
    image, y = strip(max(sum(style.line_height for _, style in lines), 44)), 0
    for line, style in lines:
        style.draw(image, 0, y, line)
        y += style.line_height
    ImageDraw.Draw(image).rounded_rectangle((WIDTH - badge_width, 4, WIDTH - 1, 40), 6, fill=AMBER)
    _BADGE.draw(image, WIDTH - badge_width + 14, 10, letterhead.badge)
    return image


def _footer(signature: str) -> Image.Image:
    lines = _FOOTER.wrap(signature, WIDTH)
    beside = (
        len(lines) == 1 and _NOTICE.width(RESEARCH_NOTICE) + _FOOTER.width(signature) < WIDTH - 24
    )
    image = strip(_NOTICE.line_height + (0 if beside else len(lines) * _FOOTER.line_height))
    _NOTICE.draw(image, 0, 0, RESEARCH_NOTICE)
    if beside:
        _FOOTER.draw(image, WIDTH - _FOOTER.width(signature), 2, signature)
    else:
        draw_lines(image, 0, _NOTICE.line_height, lines, _FOOTER)
    return image
