"""Splits parallel slices into runs that pass through the patient once, and finds their gaps."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from datetime import datetime
from itertools import pairwise
from typing import TypeVar

import numpy as np

from pipelines.arrays import Floats
from pipelines.imaging.stacks.passes import interleaved_passes
from pipelines.imaging.stacks.slices import Slice, SliceGeometry

T = TypeVar("T")
Run = list[Slice]

_SAME_PLACE_MM = (0.02, 0.2)
"""Bounds on a tenth of the thickness, within which two slices are in one place."""
_SAME_LINE_MM = 0.5
_MAX_SPLITS = 12

# Each may tell apart slices in one place. None can be trusted alone: any may vary slice by slice.
_DIMENSIONS: tuple[Callable[[Slice], Hashable], ...] = (
    lambda item: item.attributes.acquisition.echo_time_ms,
    lambda item: item.attributes.echo_number,
    lambda item: item.attributes.acquisition.inversion_time_ms,
    lambda item: item.attributes.acquisition.flip_angle_deg,
    lambda item: item.attributes.image_type,
    lambda item: item.attributes.description,
    lambda item: item.attributes.thickness_mm,
    lambda item: item.temporal_position,
    lambda item: item.direction,
    lambda item: item.frame.instance if item.frame.number else None,
    lambda item: item.acquisition_number,
    lambda item: item.trigger_time_ms,
    lambda item: item.acquired,
    lambda item: item.created,
)


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    """Groups items that have the same key, in the order in which they first appear."""
    groups: defaultdict[Hashable, list[T]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def in_order_made(item: Slice) -> tuple[float, int, datetime, str]:
    """A key that sorts slices as the scanner numbered them."""
    frame = item.frame
    moment = item.acquired or datetime.min
    return item.number or 0, frame.number or 0, moment, frame.instance.sop_uid


class Splitter:
    """Splits slices that share one plane into `runs`."""

    def __init__(self, slices: Sequence[Slice], plane: SliceGeometry) -> None:
        along, down = np.array(plane.cosines[:3]), np.array(plane.cosines[3:])
        normal = np.cross(along, down)
        axes = np.stack([normal / np.linalg.norm(normal), down, along], axis=1)
        coordinates = np.array([item.position_mm for item in slices]) @ axes
        self._coordinates = coordinates
        self._row = {item: row for row, item in enumerate(slices)}
        tolerance_mm = float(
            np.clip((slices[0].attributes.thickness_mm or 0) / 10, *_SAME_PLACE_MM)
        )
        self.place = dict(zip(slices, _clusters(coordinates[:, 0], tolerance_mm), strict=True))
        """Numbers the distinct depths, ascending along the normal."""
        self.unplaced: Run = []
        """Slices that could belong to more than one run."""
        self.repeated: Run = []
        """Images that were sent again under a new UID."""
        self.runs = [
            sorted(run, key=self.place.__getitem__)
            for line in self._lines(sorted(slices, key=in_order_made))
            for run in self._split(line, _MAX_SPLITS)
        ]

    def depths_mm(self, slices: Run) -> Floats:
        return np.asarray(self._coordinates[[self._row[item] for item in slices], 0])

    def _lines(self, slices: Run) -> list[Run]:
        """Stations that are shifted within the plane. A tilted gantry shifts every slice."""
        points = self._coordinates[[self._row[item] for item in slices]]
        if _is_one_line(points):
            return [slices]
        shifts = zip(*(_clusters(points[:, axis], _SAME_LINE_MM) for axis in (1, 2)), strict=True)
        shift = dict(zip(slices, shifts, strict=True))
        lines = grouped(slices, shift.__getitem__)
        depths = [len({self.place[item] for item in line}) for line in lines]
        is_one_slice = max(self.place.values()) == 0
        return lines if is_one_slice or sum(depths) >= 2 * len(lines) else [slices]

    def _split(self, slices: Run, allowance: int) -> list[Run]:
        copies = self._copies(slices)
        if copies == 1:
            return self._stations(slices)
        parts = (
            (self._by_dimension(slices, copies) or self._by_twins(slices)) if allowance else None
        )
        if parts:
            return [run for part in parts for run in self._split(part, allowance - 1)]
        places = grouped(slices, self.place.__getitem__)
        if any(len(place) != copies for place in places):
            # Counting off would move a later phase's slice into the hole in an earlier one.
            sweeps = self._sweeps(slices)
            if len(sweeps) <= copies or len(slices) >= 3 * len(sweeps):
                return sweeps
            usual = Counter(map(len, places)).most_common(1)[0][0]
            self.unplaced += [item for place in places if len(place) != usual for item in place]
            places = [place for place in places if len(place) == usual]
        return [list(run) for run in zip(*places, strict=True)]

    def _copies(self, slices: Run) -> int:
        return max(Counter(map(self.place.__getitem__, slices)).values())

    def _by_dimension(self, slices: Run, copies: int) -> list[Run] | None:
        for dimension in _DIMENSIONS:
            parts = grouped(slices, dimension)
            # A true dimension shares out the copies; one that varies by chance multiplies them.
            if 1 < len(parts) <= copies and sum(map(self._copies, parts)) <= copies:
                return parts
        return None

    def _by_twins(self, slices: Run) -> list[Run] | None:
        """Sets aside a few images that have another's number and place."""
        twins = grouped(slices, lambda item: (item.number, item.frame.number, self.place[item]))
        extra = [item for twin in twins for item in twin[1:]]
        if slices[0].number is None or not 0 < len(extra) <= len(twins) / 2:
            return None
        self.repeated += extra
        return [[twin[0] for twin in twins]]

    def _sweeps(self, slices: Run) -> list[Run]:
        """Cuts wherever the numbering stands still or turns back."""
        sweeps, heading = [[slices[0]]], 0
        for before, item in pairwise(slices):
            step = int(np.sign(self.place[item] - self.place[before]))
            if step == 0 or step == -heading:
                sweeps.append([])
                step = 0
            sweeps[-1].append(item)
            heading = step
        return sweeps

    def _stations(self, slices: Run) -> list[Run]:
        """Overlapping or distant stations. Those that join evenly are one volume."""
        ordered = sorted(slices, key=self.place.__getitem__)
        depths_mm = self.depths_mm(ordered)
        if passes := interleaved_passes(ordered, depths_mm):
            return [sorted(one, key=in_order_made) for one in passes]
        steps = np.diff(depths_mm)
        if len(slices) < 6 or np.ptp(steps) < 0.1 * steps.min():
            return [slices]
        # Interleaved packets fill each other in evenly; stations and shifted phases do not.
        usual = np.median(steps)
        is_even = steps.min() > 0.9 * usual and np.mean(steps < 1.1 * usual) > 0.75
        sweeps = self._sweeps(slices)
        if not is_even and len(sweeps) > 1 and min(map(len, sweeps)) >= 3:
            own = min(np.median(np.abs(np.diff(self.depths_mm(sweep)))) for sweep in sweeps)
            if steps.min() < 0.75 * own:
                return sweeps
        if slices[0].attributes.modality != "MR":
            return [slices]
        stations = [[ordered[0]]]
        far = steps > 4 * usual
        for is_far, skip, item in zip(far, _skips(ordered), ordered[1:], strict=True):
            if is_far and skip == 1:
                stations.append([])
            stations[-1].append(item)
        return stations


def find_gaps(run: Run, depths_mm: Floats) -> tuple[int, ...]:
    """The slices after which some are missing, as opposed to spaced more widely on purpose."""
    steps = np.diff(depths_mm)
    if not len(steps):
        return ()
    skips = _skips(run)
    stated = np.array(
        [max(s.attributes.spacing_mm or 0, s.attributes.thickness_mm or 0) for s in run]
    )
    stated = np.maximum(stated[:-1], stated[1:])
    usual = np.quantile(steps, 0.5, method="lower")
    padded = np.pad(steps, 2, constant_values=np.nan)
    same = np.abs(np.diff(padded)) < 0.05 * usual
    # Three equal steps in a row are a change of spacing.
    in_stretch = (same[:-3] & same[1:-2]) | (same[1:-2] & same[2:-1]) | (same[2:-1] & same[3:])
    nearby = np.fmin(np.fmin(padded[1:-3], padded[3:-1]), usual)
    is_regular = np.mean(np.abs(steps - usual) < 0.05 * usual) >= 0.5

    numbered = (skips > 1) & (steps > 1.5 * nearby)
    outlying = is_regular & (steps > 1.75 * usual) & (steps > 1.25 * stated) & ~in_stretch
    has_spacing = run[0].attributes.spacing_mm is not None
    unfilled = has_spacing & (steps > 1.9 * stated) & (_number_steps(run) != 1)
    return tuple(np.flatnonzero(numbered | outlying | unfilled).tolist())


def _number_steps(run: Run) -> Floats:
    """From each slice's number to the next; NaN where one has none."""
    numbers = [s.in_stack_position if s.frame.number else s.number for s in run]
    return np.abs(np.diff(np.array(numbers, dtype=float)))


def _skips(run: Run) -> Floats:
    """`_number_steps` in units of the usual step, so 1 means that no image lies between."""
    steps = _number_steps(run)
    known = steps[steps > 0]
    return steps / np.quantile(known, 0.5, method="lower") if len(known) else steps * np.nan


def _is_one_line(points: Floats) -> bool:
    """Whether in-plane shifts grow in step with depth, as a gantry's tilt makes them."""
    first, last = points[points[:, 0].argmin()], points[points[:, 0].argmax()]
    depth_mm, *shift_mm = last - first
    if depth_mm <= np.linalg.norm(shift_mm) / 2:
        return False
    expected = first + np.outer((points[:, 0] - first[0]) / depth_mm, last - first)
    return bool(np.abs(points - expected).max() <= _SAME_LINE_MM)


def _clusters(values: Floats, tolerance: float) -> list[int]:
    """Ascending labels, the same for values that chain together within `tolerance`."""
    order = np.argsort(values)
    labels = np.empty(len(values), int)
    labels[order] = np.concatenate([[0], np.cumsum(np.diff(values[order]) > tolerance)])
    return list(labels.tolist())
