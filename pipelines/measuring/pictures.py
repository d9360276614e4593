"""Key images on which a reader can check each of a lesion's sizes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from pipelines.arrays import Floats
from pipelines.findings import Colour, KeyImage, Line, Overlay, Region, SlicePanel
from pipelines.measuring.diameters import Diameters, centre_mm
from pipelines.measuring.reformat import reformatted
from pipelines.measuring.sized import SizedLesion, whole_millimetres
from pipelines.regions.marks import Mark, Shape

MEASURED: Colour = (255, 255, 255)
MARKED: Colour = (0, 255, 255)

_OWN_PAGES = 6
_ON_A_SHEET = 8
_SMALLEST_VIEW_MM = 90.0
_ZOOM_OUT = 1.7

Window = tuple[float, float] | None


def lesion_pages(
    items: Sequence[SizedLesion],
    regions: Sequence[Region],
    *,
    window: Window = None,
    lines: Sequence[tuple[Line, ...]] = (),
) -> tuple[KeyImage, ...]:
    """A page for each of the first lesions, and sheets with one picture of each of the others.

    `lines` has those of `lesion_page` for each lesion.
    """
    pairs = list(zip(items, regions, strict=True))
    pages = [
        lesion_page(item, region, window=window, lines=lines[number] if lines else ())
        for number, (item, region) in enumerate(pairs[:_OWN_PAGES])
    ]
    for first in range(_OWN_PAGES, len(pairs), _ON_A_SHEET):
        sheet = pairs[first : first + _ON_A_SHEET]
        panels = tuple(
            replace(
                measured_panel(item, region.colour, window),
                caption=f"{region.label}, {item.stack.image_name(item.index)}",
            )
            for item, region in sheet
        )
        shown = tuple(region for _, region in sheet)
        pages.append(KeyImage(panels=panels, columns=4, subtitle="Further lesions", regions=shown))
    return tuple(pages)


def lesion_page(
    item: SizedLesion, region: Region, *, window: Window = None, lines: tuple[Line, ...] = ()
) -> KeyImage:
    """The lesion in three planes, then the whole slice with the mark, and its first and last slice.

    `lines` show the depth under the skin, in one slice.
    """
    close = measured_panel(item, region.colour, window)
    whole = _whole(item, close)
    wholes = [whole]
    if lines:
        index = round(item.stack.grid.to_index(lines[0].points_mm[0])[0])
        caption = f"Depth, {item.stack.image_name(index)}"
        extra = replace(close, index=index, focus=None, lines=lines, caption=caption)
        # The close-up has a mark that gave the long axis, so that needs no picture of its own.
        is_shown = item.lesion.mark is None or (item.diameters and item.diameters.drawn_axes)
        wholes = [extra] if is_shown else [whole, extra]
    panels = [close, *wholes]
    if diameters := item.diameters:
        mask = item.lesion.mask
        plain = replace(close, lines=())
        names = [(item.stack.image_name(at), at) for at in (mask.corner[0], mask.box[0].stop - 1)]
        names.sort(key=lambda pair: (len(pair[0]), pair[0]))  # as the viewer numbers them
        ends = [
            replace(plain, index=index, caption=f"{end} slice, {name}")
            for end, (name, index) in zip(("First", "Last"), names, strict=True)
        ]
        panels = [close, *_across(item, diameters, plain), *wholes, *ends]
    return KeyImage(
        panels=tuple(panels),
        columns=3 + (len(panels) > 6),
        subtitle=f"{region.label} on {item.stack.description or 'the images'}",
        regions=(region,),
    )


def measured_panel(item: SizedLesion, colour: Colour, window: Window = None) -> SlicePanel:
    """The slice that the report cites, close up, with the long and the short axis."""
    lesion, diameters = item.lesion, item.diameters
    panel = SlicePanel(
        volume=item.volume,
        index=item.index,
        caption=f"{item.stack.grid.plane.capitalize()}, {item.image_text}",
        window=window,
        focus=lesion.mask,
    )
    if diameters is None:
        return replace(panel, lines=tuple(_mark_lines(lesion.mark)) if lesion.mark else ())
    axes = (diameters.long_axis, diameters.short_axis)
    lines = (
        Line(ends, MARKED if axis < diameters.drawn_axes else MEASURED, _label(item, axis))
        for axis, ends in enumerate(axes)
    )
    is_area = lesion.mark and lesion.mark.shape in (Shape.ELLIPSE, Shape.POLYGON)
    border = _mark_lines(lesion.mark) if lesion.mark and is_area and diameters.drawn_axes else ()
    return replace(panel, overlays=(Overlay(lesion.mask, colour),), lines=(*border, *lines))


def _label(item: SizedLesion, axis: int) -> str:
    return f"{whole_millimetres(item.measurements[axis])} mm"


def _whole(item: SizedLesion, close: SlicePanel) -> SlicePanel:
    """With the reader's mark, on the plane that it was drawn in."""
    panel, mark, grid = replace(close, focus=None, lines=()), item.lesion.mark, item.stack.grid
    if mark is None:
        return replace(panel, caption="The whole slice")
    panel = replace(panel, lines=tuple(_mark_lines(mark)))
    if (index := mark.slice_on(grid)) is not None:
        return replace(panel, index=index, caption=f"The mark, {item.stack.image_name(index)}")
    # A line fixes one direction only; the other is then the slices' normal, or else a row.
    offsets_mm = mark.points_mm - mark.centre_mm
    spanned = np.concatenate([offsets_mm, [1e-2 * grid.normal, 1e-4 * grid.row_step_mm]])
    normal = np.linalg.svd(spanned)[2][2]
    upright = np.eye(3)[1 if np.abs(normal).argmax() == 2 else 2]
    right = _unit(np.cross(normal, upright))
    width_mm = max(_ZOOM_OUT * mark.length_mm, view_width_mm(item))
    panel = reformatted(panel, mark.centre_mm, (np.cross(right, normal), right), width_mm)
    return replace(panel, caption="The mark, on a reformat")


def _mark_lines(mark: Mark) -> Iterator[Line]:
    border_mm = mark.border_mm
    if border_mm is not None and mark.shape is not Shape.CROSS:
        yield Line(np.concatenate([border_mm, border_mm[:1]]), MARKED)
    else:
        for first in range(0, len(mark.points_mm), 2):
            yield Line(mark.points_mm[first : first + 2], MARKED)


def _across(item: SizedLesion, diameters: Diameters, panel: SlicePanel) -> Iterator[SlicePanel]:
    """The two planes across the slices. The third diameter stands beside the outline."""
    mask, grid = item.lesion.mask, item.stack.grid
    middle_mm, width_mm = centre_mm(mask), view_width_mm(item)
    middle_mm += (diameters.across_slices.mean(axis=0) - middle_mm) @ grid.normal * grid.normal
    for axis, step_mm in ((2, grid.column_step_mm), (1, grid.row_step_mm)):
        right = _unit(step_mm)
        edge = mask.box[axis].stop - 0.5 - grid.to_index(middle_mm)[axis]
        beside_mm = edge * step_mm + 0.03 * width_mm * right
        line = Line(diameters.across_slices + beside_mm, MEASURED, _label(item, 2))
        shown = reformatted(panel, middle_mm, (grid.normal, right), width_mm)
        caption = f"{shown.volume.grid.plane.capitalize()} reformat"
        yield replace(shown, lines=(line,), caption=caption)


def view_width_mm(item: SizedLesion) -> float:
    """How much to show of a lesion and its surroundings, in any plane."""
    mask = item.lesion.mask
    extent_mm = np.multiply(mask.voxels.shape, mask.grid.spacing_mm)
    return max(_ZOOM_OUT * float(extent_mm.max()), _SMALLEST_VIEW_MM)


def _unit(vector: Floats) -> Floats:
    return np.asarray(vector / np.linalg.norm(vector))
