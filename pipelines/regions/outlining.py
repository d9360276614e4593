"""Turns outlines and marks into one mask for each lesion: the `run` half of regions."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, lru_cache

import numpy as np
from pydicom import Dataset
from pydicom.uid import RTStructureSetStorage

from pipelines import codes
from pipelines.errors import InputError
from pipelines.findings import LESION_COLOURS, Origin, Region
from pipelines.identity import derived_uid
from pipelines.imaging.coverage import require_no_gap, touches_end, touches_side
from pipelines.imaging.grid import Grid, Mask, Volume
from pipelines.imaging.study import Instance, Stack
from pipelines.regions.annotation import Outline
from pipelines.regions.emptied import tracking_uid_of
from pipelines.regions.fields import reading
from pipelines.regions.geometry.joining import parts_of
from pipelines.regions.geometry.planes import (
    Planes,
    onto,
    planes_of_contours,
    reaches_outside,
    united,
)
from pipelines.regions.growing.length import spans
from pipelines.regions.growing.series import slices_around
from pipelines.regions.labels import is_named_after, pipelines_named, without_ask
from pipelines.regions.lesions import LesionSources, is_drawn_on, labels_beside, why_not_in_frame
from pipelines.regions.margins import Interval, Margins
from pipelines.regions.marks import Mark, Shape, caliper_across
from pipelines.regions.placing import PlacedMark
from pipelines.regions.readers.mask_file import MaskFile
from pipelines.regions.readers.rtstruct import structure_planes
from pipelines.regions.readers.seg import Segments
from pipelines.wording import millilitres, rounded_within

ESTIMATE = "The outline is semi-automatic, grown from a mark, and its volume is an estimate."
CUT_OFF = "The lesion reaches the edge of the series, so part of it may be missing."
INTERPOLATED = "The outline was not drawn on every slice, and is interpolated between its contours."
UNOUTLINED = codes.private_code("unoutlined-mark", "Mark that could not be outlined")

_WHY_PREFERRED = ("is newer", "was drawn on the analysed series", "it is named after", "is larger")
"""For each part of an outline's rank."""
_SAME_LESION = 0.05
"""The share of the smaller of two masks that they must have in common. Less is only touching."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Lesion:
    """One lesion's mask, with where it came from and what is doubtful about it."""

    label: str
    mask: Mask
    """On the analysed stack, and never empty. After a `growth_problem` it is only the mark."""
    origin: Origin
    tracking_uid: str
    """That of its first mark or outline, so a correction keeps it."""
    mark: Mark | None = None
    """What it was grown from; `mark.area_on(grid)` is the mark's own area."""
    second_mark: Mark | None = None
    """A caliper in another plane, which fixed its length."""
    growth_problem: str | None = None
    """A sentence on how growing leaked or failed."""
    margins: Margins | None = None
    """For a grown outline; `margins.long_axis.around(length_mm)` is a 90% interval."""
    cut_off: bool = False
    interpolated: bool = False

    @property
    def volume_interval_ml(self) -> Interval | None:
        """The 90% interval of a grown outline's volume."""
        return self.margins.volume.around(self.mask.volume_ml) if self.margins else None

    @property
    def volume_text(self) -> str:
        """The volume for a sentence, no more exact than it is known."""
        if self.growth_problem:
            return "an unknown volume"
        if (interval := self.volume_interval_ml) is None:
            return "at least " * self.cut_off + millilitres(self.mask.volume_ml)
        value, low, high = rounded_within(self.mask.volume_ml, interval)
        if self.cut_off:
            return f"at least {low:g} mL"
        return f"about {value:g} mL (90% interval {low:g} to {high:g})"

    @property
    def warnings(self) -> tuple[str, ...]:
        """For `Region.notes`."""
        if self.growth_problem:
            return (self.growth_problem,)
        found = (
            self.mark and ESTIMATE,
            self.interpolated and INTERPOLATED,
            self.cut_off and CUT_OFF,
        )
        return tuple(warning for warning in found if warning)

    @property
    def why_no_class(self) -> str | None:
        """Why the outline is not good enough to classify, as a sentence."""
        return self.growth_problem or (CUT_OFF if self.cut_off else None)

    def as_region(self, stack: Stack, index: int = 0, finding: codes.Code = codes.LESION) -> Region:
        """The lesion as a region with its volume and warnings, in the colour of its `index`.

        A failed outline has no mask and no number, and is not coded as a lesion.
        """
        volume = replace(codes.volume(self.mask), interval=self.volume_interval_ml)
        region = Region(
            label=self.label,
            tracking_uid=self.tracking_uid,
            finding=finding,
            colour=LESION_COLOURS[index % len(LESION_COLOURS)],
            origin=self.origin,
            stack=stack,
            mask=self.mask,
            measurements=(volume,),
            notes=self.warnings,
        )
        if self.growth_problem:
            return replace(
                region, finding=UNOUTLINED, category=codes.TISSUE, mask=None, measurements=()
            )
        return region


@dataclass(frozen=True)
class Outlined:
    """A study's lesions on the analysed stack."""

    lesions: tuple[Lesion, ...]
    """At least one."""
    notes: tuple[str, ...]
    """What was left out, for `Findings.notes`."""


@dataclass(frozen=True)
class _Drawn:
    outline: Outline
    mask: Mask
    interpolated: bool
    overhangs: bool


@dataclass
class _Group:
    """A lesion, and the time, number in its file and tracking UID of each outline or mark on it."""

    lesion: Lesion
    history: list[tuple[str, int, str]]


def outline_lesions(
    sources: LesionSources,
    stack: Stack,
    volume: Volume,
    *,
    grower: Callable[[Mark], Mask] | None = None,
) -> Outlined:
    """One mask on `stack` for each lesion. `volume` is `stack.load()`, for growing marks.

    Where several cover one lesion, an outline beats a mark, then the newest wins, then the one
    drawn on `stack`, then the one that the others are named after, then the largest.

    `grower` outlines a mark on `stack`, for lesions that are not masses.
    """
    sources = sources.on(stack)
    groups: list[_Group] = []
    notes = list(sources.notes)
    ranks: dict[Lesion, tuple[object, ...]] = {}

    def add(lesion: Lesion, created: str, number: int = 0) -> None:
        if lesion.mask.is_empty:
            notes.append("An outline or mark was left out: it covers no voxel of the series.")
        elif group := next((g for g in groups if _overlap(g.lesion.mask, lesion.mask)), None):
            group.history.append((created, number, lesion.tracking_uid))
            if lesion in ranks:
                notes.append(_displaced(lesion, group.lesion, ranks))
        else:
            groups.append(_Group(lesion, [(created, number, lesion.tracking_uid)]))

    def rank(drawn: _Drawn) -> tuple[object, ...]:
        outline, beside = drawn.outline, labels_beside(drawn.outline, sources.outlines)
        original = not any(is_named_after(outline.label, other) for other in beside)
        return outline.created, is_drawn_on(outline, stack), original, drawn.mask.volume_ml

    # This order settles the last ties, so that the order of arrival never does.
    outlines = sorted(sources.outlines, key=lambda item: (item.instance.sop_uid, item.number))
    for drawn in sorted(_drawn(outlines, stack), key=rank, reverse=True):
        outline = drawn.outline
        lesion = Lesion(
            label=outline.label,
            mask=drawn.mask,
            origin=outline.origin,
            tracking_uid=tracking_uid_of(outline),
            cut_off=drawn.overhangs,
            interpolated=drawn.interpolated,
        )
        ranks[lesion] = rank(drawn)
        add(lesion, outline.created, outline.number)

    @cache
    def volume_of(drawn_on: Stack) -> Volume:
        return volume if drawn_on.frames == stack.frames else drawn_on.open()

    marks = sorted(sources.marks, key=lambda mark: _rank(mark, stack), reverse=True)
    for placed in marks:
        created, uid = placed.drawing.created, tracking_uid_of(placed)
        if group := next((g for g in groups if _is_on(placed.mark, g.lesion)), None):
            group.history.append((created, 0, uid))
        elif grower:
            add(_marked(placed.mark, grower(placed.mark), uid), created)
        else:
            first, second = _crossing(placed, marks, stack)
            drawn_on = first.stack or stack
            beside = (other for other in first.beside if other.frames != drawn_on.frames)
            lesion = _grown(
                first.mark, volume_of(drawn_on), stack.grid, uid, drawn_on, second, beside
            )
            add(lesion, created)
    if not groups:
        raise InputError("The lesion's outline or mark covers no voxel of the series")
    return Outlined(_finished(groups, stack), tuple(dict.fromkeys(notes)))


def outline_masks(outlines: Iterable[Outline], stack: Stack) -> Iterator[tuple[Outline, Mask]]:
    """Each outline as it was drawn, on `stack`. A mask may be empty."""
    return ((drawn.outline, drawn.mask) for drawn in _drawn(outlines, stack))


def _opened(instance: Instance) -> Dataset | Segments:
    dataset = instance.dataset()
    return dataset if instance.sop_class_uid == RTStructureSetStorage else Segments(dataset)


def outline_planes(
    outline: Outline, stack: Stack, read: Callable[[Instance], Dataset | Segments] = _opened
) -> Planes:
    """The whole outline, before it is cut to `stack`."""
    if reason := why_not_in_frame(outline, stack):
        raise InputError(f"An outline {reason} than the series")
    if isinstance(outline.instance, MaskFile):
        return outline.instance.planes()
    with reading(outline.instance):
        if outline.contours_mm:
            return planes_of_contours(outline.contours_mm, stack.grid)
        opened = read(outline.instance)
        if isinstance(opened, Segments):
            return opened.planes(outline)
        return structure_planes(outline, opened, stack.grid)


def _drawn(outlines: Iterable[Outline], stack: Stack) -> Iterator[_Drawn]:
    read = lru_cache(maxsize=1)(_opened)
    for outline in outlines:
        planes = outline_planes(outline, stack, read)
        parts = [planes] if planes.step_mm else parts_of(planes, stack.grid, outline.drawn_on)
        mask = united([onto(part, stack.grid) for part in parts])
        interpolated = any(part.continuous for part in parts)
        yield _Drawn(outline, mask, interpolated, reaches_outside(planes, stack.grid))


def _displaced(lesion: Lesion, by: Lesion, ranks: dict[Lesion, tuple[object, ...]]) -> str:
    compared = zip(_WHY_PREFERRED, ranks[lesion], ranks[by], strict=True)
    why = next((why for why, one, other in compared if one != other), "is as large")
    left, kept = (
        f"'{without_ask(one.label) or 'Lesion'}' ({one.mask.volume_ml:.2f} mL)"
        for one in (lesion, by)
    )
    return f"The outline {left} was left out: it overlaps {kept}, which {why}."


def regrown(lesion: Lesion, volume: Volume) -> Lesion:
    """The lesion on MR as it would be had only its longest diameter been marked."""
    if lesion.mark:
        return lesion
    grown = _grown(caliper_across(lesion.mask), volume, volume.grid, lesion.tracking_uid)
    return replace(grown, label=lesion.label)


def warm() -> None:
    """Load and compile what growing a mark needs."""
    from pipelines.regions.growing import network

    network.warm()
    grid = Grid.axial((4, 8, 8), (4, 4, 4))
    mark = Mark.on_slice(grid, 2, Shape.LINE, [(2, 2), (5, 5)])
    _grown(mark, Volume(np.zeros(grid.shape, np.float32), grid), grid, "")


def _is_on(mark: Mark, lesion: Lesion) -> bool:
    return mark in (lesion.mark, lesion.second_mark) or mark.share_in(lesion.mask) > 1 / 3


def _crossing(
    placed: PlacedMark, marks: list[PlacedMark], stack: Stack
) -> tuple[PlacedMark, Mark | None]:
    """The mark to grow from, at best one on `stack`, and any that gives the lesion's length."""
    pairs = [
        (first, second.mark)
        for other in marks
        for first, second in ((placed, other), (other, placed))
        if spans(second.mark, first.mark, (first.stack or first.lies_in or stack).grid.normal)
    ]
    if not pairs:
        return placed, None
    return max(pairs, key=lambda pair: pair[0].mark.slice_on(stack.grid) is not None)


def _grown(
    mark: Mark,
    volume: Volume,
    grid: Grid,
    tracking_uid: str,
    drawn_on: Stack | None = None,
    second: Mark | None = None,
    beside: Iterable[Stack] = (),
) -> Lesion:
    """A mark grows on the images that it was drawn on, where its author could see the lesion."""
    from pipelines.imaging.processing.resampling import resample_mask
    from pipelines.regions.growing.estimate import method_for
    from pipelines.regions.growing.grow import grow, pixels_under

    method = method_for(drawn_on.modality if drawn_on else "MR")
    growth = grow(mark, volume, method, second=second, others=slices_around(mark, beside))
    if drawn_on:
        require_no_gap(growth.mask, drawn_on, "The lesion")
    mask = pixels_under(mark, grid) if growth.problem else resample_mask(growth.mask, grid)
    return replace(
        _marked(mark, mask, tracking_uid),
        second_mark=second,
        growth_problem=growth.problem,
        margins=growth.margins,
        cut_off=_is_cut_off(growth.mask),
    )


def _marked(mark: Mark, mask: Mask, tracking_uid: str) -> Lesion:
    # Any other text beside a mark is the viewer's, such as its length.
    label = mark.label if pipelines_named(mark.label) else ""
    origin = Origin.SEMIAUTOMATIC
    return Lesion(label=label, mask=mask, origin=origin, tracking_uid=tracking_uid, mark=mark)


def _rank(placed: PlacedMark, stack: Stack) -> tuple[object, ...]:
    mark, drawing = placed.mark, placed.drawing
    has_size = mark.shape is not Shape.POINT
    on_stack = is_drawn_on(placed, stack)
    return has_size, drawing.created, on_stack, mark.length_mm, drawing.instance.sop_uid


def _finished(groups: list[_Group], stack: Stack) -> tuple[Lesion, ...]:
    lesions: list[Lesion] = []
    for number, group in enumerate(sorted(groups, key=lambda g: min(g.history)[:2]), start=1):
        lesion, uid = group.lesion, min(group.history)[2]
        require_no_gap(lesion.mask, stack, "The lesion")
        label = without_ask(lesion.label) or f"Lesion {number}"
        if any(label == other.label for other in lesions):
            label = f"{label} ({number})"
        if any(uid == other.tracking_uid for other in lesions):
            uid = derived_uid(uid, number)
        cut_off = lesion.cut_off or _is_cut_off(lesion.mask)
        lesions.append(replace(lesion, label=label, tracking_uid=uid, cut_off=cut_off))
    return tuple(lesions)


def _is_cut_off(mask: Mask) -> bool:
    return touches_end(mask) or touches_side(mask)


def _overlap(first: Mask, second: Mask) -> bool:
    low = np.maximum(first.corner, second.corner)
    high = np.maximum(low, np.min([[span.stop for span in m.box] for m in (first, second)], 0))
    one, other = (
        mask.voxels[tuple(map(slice, low - mask.corner, high - mask.corner))]
        for mask in (first, second)
    )
    smaller = min(np.count_nonzero(first.voxels), np.count_nonzero(second.voxels))
    return bool(np.count_nonzero(one & other) > _SAME_LESION * smaller)
