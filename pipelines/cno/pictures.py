"""Key images: each lesion before and after, side by side and in the same window."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from pipelines.arrays import Floats
from pipelines.cno.analysis import ResponseAnalysis
from pipelines.cno.method.observation import Observation, observe
from pipelines.cno.method.patch import Patch
from pipelines.cno.method.response import FollowedLesion
from pipelines.cno.method.stations import Station
from pipelines.findings import Colour, KeyImage, Overlay, Region, SlicePanel
from pipelines.imaging import Mask
from pipelines.wording import millilitres

_LESIONS_A_PAGE = 2
_MAX_PAGES = 6
_WHITE_RATIO = 3.2
_UNCOUNTED: Colour = (200, 200, 200)


def key_images(
    analysis: ResponseAnalysis, regions: Sequence[Region], *, prior_caption: str
) -> tuple[KeyImage, ...]:
    """The pages that show each lesion before and after, then what is mentioned but not counted.

    With nothing to show, the middle of a station shows that the right anatomy was paired.
    """
    pages, lesions, comparison = [], analysis.followed, analysis.comparison
    for start in range(0, len(lesions), _LESIONS_A_PAGE)[:_MAX_PAGES]:
        page = slice(start, start + _LESIONS_A_PAGE)
        panels = chain.from_iterable(
            _panels(lesion, region.label, region.colour, prior_caption)
            for lesion, region in zip(lesions[page], regions[page], strict=True)
        )
        pages.append(KeyImage(panels=tuple(panels), columns=2, regions=tuple(regions[page])))
    others = [
        *chain.from_iterable(
            _panels(one, "Not counted", _UNCOUNTED, prior_caption) for one in analysis.unmarked[:2]
        ),
        *(_mass_panel(*mass) for mass in analysis.masses[:2]),
    ]
    if others:
        pages.append(KeyImage(panels=tuple(others), columns=min(len(others), 2), regions=()))
    if pages:
        return tuple(pages)
    views = [
        view
        for match in comparison.middles[:_LESIONS_A_PAGE]
        for view in (
            _view(match.before, match.before_mm, f"{match.now.name}, {prior_caption}"),
            _view(match.now, match.now_mm, f"{match.now.name}, now"),
        )
    ] or [_view(one, one.scan.tissue_mm.mean(axis=0), one.name) for one in comparison.stations[:4]]
    return (KeyImage(panels=tuple(views), columns=min(len(views), 2)),)


def _mass_panel(station: Station, mass: Patch) -> SlicePanel:
    seen = observe(station, mass.on(station.stack.grid))
    caption = f"Large bright area, about {millilitres(mass.volume_ml)}, {station.name}"
    return _panel(seen, _UNCOUNTED, caption, 1.6 * seen.signal_ratio, zoom=False)


def _panels(
    lesion: FollowedLesion, label: str, colour: Colour, prior_caption: str
) -> list[SlicePanel]:
    now, before = lesion.now, lesion.before
    white = max(_WHITE_RATIO, *(1.5 * view.signal_ratio for view in (now, before) if view))
    if before is None:
        whole = _panel(now, colour, f"{label}, {now.station.name}", white, zoom=False)
        return [whole, _panel(now, colour, label, white)]
    return [
        _panel(before, colour, f"{label}, {prior_caption}", white),
        _panel(now, colour, f"{label}, now: {lesion.change}", white),
    ]


def _panel(
    sighting: Observation, colour: Colour, caption: str, white: float, *, zoom: bool = True
) -> SlicePanel:
    place = sighting.place
    index = place.largest_slice
    volume = sighting.station.read(slice(index, index + 1))

    def cut(mask: Mask) -> Mask:
        at = index - mask.corner[0]
        return Mask.of(mask.voxels[max(at, 0) : max(at + 1, 0)], volume.grid, (0, *mask.corner[1:]))

    outline = cut(sighting.mask)
    return SlicePanel(
        volume=volume,
        index=0,
        overlays=() if outline.is_empty else (Overlay(outline, colour),),
        caption=caption,
        window=(0.0, white),
        focus=cut(place) if zoom else None,
    )


def _view(station: Station, point_mm: Floats, caption: str) -> SlicePanel:
    grid = station.stack.grid
    index = int(np.clip(np.round(grid.to_index(point_mm)[0]), 0, grid.shape[0] - 1))
    volume = station.read(slice(index, index + 1))
    return SlicePanel(volume=volume, index=0, caption=caption, window=(0.0, _WHITE_RATIO))
