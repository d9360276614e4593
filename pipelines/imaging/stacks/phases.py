"""Puts a series' stacks in order of time where they differ in nothing else."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np

from pipelines.imaging.classify.acquisition import AcquisitionAttributes
from pipelines.imaging.stacks.splitting import Run, grouped, in_order_made
from pipelines.imaging.study import Stack

# Motion correction, which spares the first phase, changes these Image Type values.
_INCIDENTAL = frozenset({"ORIGINAL", "DERIVED", "PRIMARY", "SECONDARY", "MOCO"})
_DAY_MS = 86_400_000


def earliest(moments: Iterable[datetime | None]) -> datetime | None:
    """The earliest of the moments that are known."""
    return min(filter(None, moments), default=None)


def in_time(run: Run) -> tuple[object, ...]:
    """A key that sorts runs by when they were acquired."""
    first = min(run, key=in_order_made)
    started = earliest(item.acquired for item in run) or datetime.min
    return first.temporal_position or 0, started, first.trigger_time_ms or 0, in_order_made(first)


def with_phases(runs: Mapping[Stack, Run]) -> Iterator[tuple[Stack, AcquisitionAttributes]]:
    """Gives each stack its phase. `runs` is already sorted by `in_time`."""
    for same in grouped(runs, lambda stack: _protocol(runs[stack][0].attributes)):
        for station in _by_station(same):
            moments = _moments([runs[stack] for stack in station])
            for phase, stack in enumerate(station):
                if moments:
                    scan = replace(stack.acquisition, acquired=moments[phase])
                else:  # One time for all phases cannot be set against the injection's.
                    scan = replace(stack.acquisition, contrast_started=None)
                phased = replace(stack, phase=phase, phases=len(station), acquisition=scan)
                yield phased, runs[stack][0].attributes


def _protocol(attributes: AcquisitionAttributes) -> tuple[object, ...]:
    scan = attributes.acquisition
    return (
        round(scan.echo_time_ms or 0, 1),
        attributes.echo_number,
        scan.inversion_time_ms,
        scan.flip_angle_deg,
        attributes.thickness_mm,
        frozenset(attributes.image_type) - _INCIDENTAL,
    )


def _moments(runs: list[Run]) -> list[datetime | None] | None:
    """When each phase began. GE gives all one Acquisition Time, and counts on in Trigger Time."""
    acquired = [earliest(item.acquired for item in run) for run in runs]
    delays = (timedelta(milliseconds=(run[0].trigger_time_ms or 0) % _DAY_MS) for run in runs)
    triggered = [start and start + delay for start, delay in zip(acquired, delays, strict=True)]
    created = [earliest(item.created for item in run) for run in runs]
    distinct = (times for times in (acquired, triggered, created) if len(set(times)) == len(runs))
    return next(distinct, None)


def _by_station(stacks: list[Stack]) -> list[list[Stack]]:
    """Stacks are of one station if both their ends agree to within a fifth of their extent."""
    stations: list[list[Stack]] = []
    known = np.empty((len(stacks), 2, 3))
    for stack in stacks:
        ends = stack.grid.origins_mm[[0, -1]]
        reach_mm = np.linalg.norm(ends[1] - ends[0]) / 5 + stack.grid.spacing_mm[0] / 2
        distances_mm = np.linalg.norm(known[: len(stations)] - ends, axis=2).max(axis=1)
        near = np.flatnonzero(distances_mm <= reach_mm)
        if len(near):
            stations[near[0]].append(stack)
        else:
            known[len(stations)] = ends
            stations.append([stack])
    return stations
