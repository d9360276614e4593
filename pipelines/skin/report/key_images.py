"""The pages of a skin result: the body map, the changes, and the tiles to review."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from pipelines.arrays import Pixels
from pipelines.errors import InputError
from pipelines.findings import KeyImage, PicturePanel, Region
from pipelines.skin.capture import CapturedLesion, read_tile_of
from pipelines.skin.method.context import MIN_LESIONS
from pipelines.skin.report.body_map import MOST_NUMBERS, body_map
from pipelines.skin.report.review import GROWN, Review, ReviewedLesion

_COLUMNS = 6
_DESCRIBED, _DESCRIBED_PAGES = 30, 3
_SMALL_COLUMNS, _SMALL, _SMALL_PAGES = 16, 96, 5
_MOST_CHANGES = 48
_NO_TILE = np.full((8, 8, 3), 30, np.uint8)
_KEY = "Red: over the first threshold. Amber: the second. Blue: new or grown. White: examine it."
_NO_BREAK = str.maketrans(" ", "\u00a0")


def key_images(review: Review, regions: Mapping[int, Region]) -> Iterator[KeyImage]:
    """`regions` are by their lesions' rows."""
    shown = [one for one in review.lesions if one.is_shown]
    changed = sorted((one for one in shown if one.has_changed), key=lambda one: one.change != GROWN)
    yield from _map(review, sorted(shown, key=lambda one: not one.has_changed))
    if not any(one.entry.tile for one in shown):
        listed = tuple(regions[one.row] for one in dict.fromkeys([*changed, *shown]))
        yield KeyImage(panels=(), subtitle="The lesions to review.", regions=listed)
        return
    paired = changed[:_MOST_CHANGES]
    panels = [panel for one in paired for panel in _change_panels(one)]
    words = f"Grown since {review.inputs.prior_date}, with both tiles, then the possibly new."
    for first in range(0, len(panels), _DESCRIBED):
        yield _page(panels[first : first + _DESCRIBED], _COLUMNS, words)
    rows = {one.row for one in paired}
    yield from _sheets(review, [one for one in shown if one.row not in rows])


def _map(review: Review, shown: Sequence[ReviewedLesion]) -> Iterator[KeyImage]:
    placed = ~np.isnan(review.placement.points_mm[:, 0])
    if not placed.any():
        return
    words = f"{_KEY} The outline is schematic, and front or back is an estimate off the trunk."
    if absent := [str(one.number) for one in shown if not placed[one.row]]:
        words += f" No usable position: {', '.join(absent[:10])}{' and more' * (len(absent) > 10)}."
    if len(shown) > MOST_NUMBERS:
        words += f" Only {MOST_NUMBERS} are numbered."
    views = [
        PicturePanel(body_map(review.placement, shown, from_behind=name == "Back"), name)
        for name in ("Front", "Back")
    ]
    yield _page(views, 2, words)


def _sheets(review: Review, shown: Sequence[ReviewedLesion]) -> Iterator[KeyImage]:
    described = shown[: _DESCRIBED * _DESCRIBED_PAGES]
    words = f"Tiles of 15 mm, in the order for review. {_KEY}"
    if any(one.standouts for one in described):
        is_own = review.inputs.capture.lesions.is_measured.sum() >= MIN_LESIONS
        words += f" In brackets is the usual value {'here' if is_own else 'of benign lesions'}."
    for first in range(0, len(described), _DESCRIBED):
        panels = [_described(review, one) for one in described[first : first + _DESCRIBED]]
        yield _page(panels, _COLUMNS, words)
    rest = shown[len(described) :]
    words = "Further tiles, which the structured report describes."
    if (unshown := len(rest) - _SMALL * _SMALL_PAGES) > 0:
        words += f" The last {unshown} are only there and in the key objects."
    for first in range(0, min(len(rest), _SMALL * _SMALL_PAGES), _SMALL):
        panels = [
            PicturePanel(_picture(one.entry), str(one.number), one.colour)
            for one in rest[first : first + _SMALL]
        ]
        yield _page(panels, _SMALL_COLUMNS, words)


def _page(panels: Sequence[PicturePanel], columns: int, subtitle: str) -> KeyImage:
    return KeyImage(panels=tuple(panels), columns=columns, subtitle=subtitle, regions=())


def _described(review: Review, one: ReviewedLesion) -> PicturePanel:
    remarks = ["Side in doubt"] * bool(review.placement.on_other_side[one.row])
    if one.needs_examining:
        remarks += ["Examine it:", review.scored.tile_problems.get(one.row, "not scored")]
    return _panel(one, *remarks, *() if one.needs_examining else one.standouts)


def _change_panels(one: ReviewedLesion) -> Iterator[PicturePanel]:
    if one.earlier:
        words = f"{one.number}. Was {one.earlier.measures[0]:.1f} mm"
        yield PicturePanel(_picture(one.earlier), words)
    size = f"{'Has grown to' if one.earlier else 'Possibly new,'} {one.entry.measures[0]:.1f} mm"
    yield _panel(one, size, *(each for each in one.standouts if not each.startswith("Diameter")))


def _panel(one: ReviewedLesion, *lines: str) -> PicturePanel:
    # Unbroken phrases, so that the caption wraps between them.
    phrases = (line.translate(_NO_BREAK) if len(line) < 24 else line for line in lines)
    caption = " ".join([f"{one.number}. {one.entry.place}", *phrases])
    return PicturePanel(_picture(one.entry), caption, one.colour)


def _picture(entry: CapturedLesion) -> Pixels:
    try:
        return read_tile_of(entry)
    except InputError:
        return _NO_TILE
