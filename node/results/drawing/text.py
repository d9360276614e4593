"""Type: its styles, line breaking and drawing."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from pipelines.findings import Colour
from pipelines.fonts import dejavu

WHITE: Colour = (244, 246, 248)
SOFT: Colour = (200, 206, 213)
GREY: Colour = (150, 159, 170)
RULE: Colour = (52, 58, 66)
AMBER: Colour = (255, 196, 87)
RED: Colour = (255, 107, 97)
BLACK: Colour = (0, 0, 0)

_EAST_ASIAN_FONTS = ("NotoSansCJK-Regular.ttc", "DroidSansFallbackFull.ttf", "NanumGothic.ttf")
"""DejaVu has no Chinese, Japanese or Korean; these system fonts are used where installed."""


@dataclass(frozen=True)
class Style:
    """A way of setting text, which can measure, wrap and draw it."""

    size: int
    colour: Colour = WHITE
    bold: bool = False

    @property
    def line_height(self) -> int:
        return round(self.size * 1.36)

    def width(self, text: str) -> float:
        return sum(_piece(piece, self.size, self.bold)[2] for piece in _pieces(text))

    def wrap(self, text: str, width: float) -> list[str]:
        """Lines no wider than `width`; a word that is wider is broken."""
        lines, line, used = [], "", 0.0
        for word in _words(text):
            needed = self.width(word)
            if line and used + self.width(" ") + needed <= width:
                line, used = f"{line} {word}", used + self.width(" ") + needed
                continue
            if line:
                lines.append(line)
            line, used = word, needed
            if needed > width:
                line, used = "", 0.0
                for character in word:
                    if line and used + self.width(character) > width:
                        lines.append(line)
                        line, used = "", 0.0
                    line, used = line + character, used + self.width(character)
        return [*lines, line] if line else lines

    def draw(self, page: Image.Image, x: float, y: float, text: str, *, halo: bool = False) -> None:
        """One line, from its top left. A halo keeps it legible on any picture."""
        if halo:
            for dx, dy in ((-1, -1), (1, -1), (-1, 1), (1, 1), (2, 2)):
                Style(self.size, BLACK, self.bold).draw(page, x + dx, y + dy, text)
        for piece in _pieces(text):
            mask, (left, top), advance = _piece(piece, self.size, self.bold)
            if mask is not None:
                page.paste(self.colour, (round(x + left), round(y) + self.size + top), mask)
            x += advance


def is_drawable(text: str) -> bool:
    """Say whether the fonts at hand can draw a text."""
    return all(_font_file(character, False) for character in text if not character.isspace())


def _words(text: str) -> list[str]:
    """Split at white space, but not at the no-break spaces that tie a number to its unit."""
    plain = "".join(c if c.isprintable() or c in "\u00a0\u202f" else " " for c in text)
    return [word for word in plain.split(" ") if word]


def _pieces(text: str) -> list[str]:
    """What is drawn in one go: single characters, which repeat and so are cached, except in
    Hebrew and Arabic, whose order and shapes depend on their neighbours."""
    if not text.isascii() and any("\u0590" <= character <= "\u08ff" for character in text):
        return [text]
    return list(text)


@lru_cache(maxsize=8192)
def _piece(text: str, size: int, bold: bool) -> tuple[Image.Image | None, tuple[int, int], float]:
    """Its coverage, where that lies from the pen on the baseline, and how far the pen moves."""
    font = _font(_font_file(text[0], bold) or dejavu(bold), size)
    left, top, right, bottom = map(int, font.getbbox(text, anchor="ls"))
    mask = None
    if right > left and bottom > top:
        mask = Image.new("L", (right - left, bottom - top))
        ImageDraw.Draw(mask).text((-left, -top), text, fill=255, font=font, anchor="ls")
    return mask, (left, top), round(font.getlength(text))


@cache
def _font_file(character: str, bold: bool) -> str | None:
    """The first font that has the character."""
    if character.isascii():
        return dejavu(bold)
    for file in (dejavu(bold), *_east_asian_fonts()):
        font = _font(file, 16)
        # A font draws every character that it lacks alike, and U+FFFF is in none.
        if bytes(font.getmask(character)) != bytes(font.getmask("\uffff")):
            return file
    return None


@cache
def _east_asian_fonts() -> list[str]:
    installed = {path.name: str(path) for path in Path("/usr/share/fonts").rglob("*.tt[cf]")}
    return [installed[name] for name in _EAST_ASIAN_FONTS if name in installed]


@cache
def _font(file: str, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(file, size)
