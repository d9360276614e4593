"""Builds a series' stacks from its slices."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from pipelines.dicom import limits
from pipelines.imaging.classify.acquisition import AcquisitionAttributes
from pipelines.imaging.classify.kinds import (
    ImageClassification,
    classify,
    is_described_as_localiser,
    is_localiser,
    is_reformatted,
)
from pipelines.imaging.classify.overrides import KindOverride
from pipelines.imaging.classify.words import wording
from pipelines.imaging.grid import Grid
from pipelines.imaging.stacks.phases import earliest, in_time, with_phases
from pipelines.imaging.stacks.slices import Slice, SliceGeometry
from pipelines.imaging.stacks.splitting import Run, Splitter, find_gaps, grouped, in_order_made
from pipelines.imaging.study import Contrast, Kind, Skipped, Stack

_MAX_PLANES = 64
_MAX_LOCALISER_SLICES = 30
_MIN_PILED_SLICES = 5
_SAME_DIRECTION = 1e-3
_DESCRIBED_B = re.compile(r"(?<![a-z])b ?=? ?(\d{1,4})(?!\d| \d)")
_OVERRIDDEN = "a kind override in the configuration"


@dataclass(frozen=True)
class _Volume:
    """Runs over the same places that make one stack: several only for a b-value's repeats."""

    runs: list[Run]
    gaps: tuple[int, ...]


class SeriesStacker:
    """Sorts a series into `stacks`, each with its first slice's attributes, and `skipped` files."""

    def __init__(self, uid: str, slices: Run, overrides: Sequence[KindOverride]) -> None:
        self.uid, self.overrides = uid, overrides
        self.skipped: list[Skipped] = []
        self._skip(
            [item for item in slices if is_localiser(item.attributes)], "A localiser", is_loss=False
        )
        slices = [item for item in slices if not is_localiser(item.attributes)]
        self._has_b_values = any(item.b_value for item in slices)
        self._has_several_b_values = len(set(map(_b_value, slices))) > 1
        self._judge = cache(self._judged)
        self.stacks = [
            pair
            for plane, parallel in self._planes(slices)
            for pair in self._stack(plane, parallel)
        ]

    def _skip(self, slices: Run, reason: str, *, is_loss: bool = True) -> None:
        if slices:
            paths = tuple(dict.fromkeys(item.frame.instance.path for item in slices))
            self.skipped.append(Skipped(paths, reason, self.uid, is_loss))

    def _site_says(self, attributes: AcquisitionAttributes) -> dict[str, Any]:
        """Earlier overrides win."""
        matching = [rule.verdicts for rule in reversed(self.overrides) if rule.matches(attributes)]
        return {name: value for verdicts in matching for name, value in verdicts.items()}

    def _judged(self, attributes: AcquisitionAttributes) -> ImageClassification:
        verdict = classify(
            attributes,
            has_b_values=self._has_b_values,
            has_several_b_values=self._has_several_b_values,
        )
        site = self._site_says(attributes)
        if kind := site.get("kind", Kind.DWI if "b_value" in site else None):
            weighting = kind if kind in (Kind.T1, Kind.T2, Kind.PD) else verdict.weighting
            suppressed = verdict.fat_suppressed and verdict.kind not in (Kind.STIR, Kind.WATER)
            verdict = ImageClassification(
                kind, _OVERRIDDEN, weighting, suppressed or kind in (Kind.STIR, Kind.WATER)
            )
        return replace(verdict, fat_suppressed=site.get("fat_suppressed", verdict.fat_suppressed))

    def _planes(self, slices: Run) -> list[tuple[SliceGeometry, Run]]:
        planes: list[tuple[SliceGeometry, Run]] = []
        for same in grouped(sorted(slices, key=in_order_made), lambda item: item.plane):
            plane = same[0].plane
            match = next((run for known, run in planes if _alike(known, plane)), None)
            if match is not None:
                match += same
            elif len(planes) < _MAX_PLANES:
                planes.append((plane, same))
            else:
                self._skip(slices, "The slices are not parallel, as in a rotating projection")
                return []
        if slices and is_described_as_localiser(slices[0].attributes):
            small = len(planes) > 1 or len(slices) <= _MAX_LOCALISER_SLICES
            weighted = re.search("t1|t2|stir", wording(slices[0].attributes)) and len(planes) == 1
            if small and not weighted and not self._site_says(slices[0].attributes):
                self._skip(slices, "A localiser", is_loss=False)
                return []
        if len(planes) > 1:
            lone = [run[0] for _, run in planes if len(run) == 1]
            self._skip(
                lone,
                "A lone image in a plane or size of its own, such as a reference view",
                is_loss=False,
            )
            return [(plane, run) for plane, run in planes if len(run) > 1]
        return planes

    def _stack(
        self, plane: SliceGeometry, slices: Run
    ) -> Iterator[tuple[Stack, AcquisitionAttributes]]:
        for alike in grouped(slices, self._sort_of):
            is_dwi = self._judge(alike[0].attributes).kind is Kind.DWI
            if not is_dwi and _has_no_depth(alike):
                self._skip(alike, "Every image has the same position, so the slice spacing is zero")
                continue
            for b_value, shell in self._shells(alike) if is_dwi else [(None, alike)]:
                splitters = [Splitter(part, plane) for part in _by_stack_id(shell)]
                if is_dwi and b_value is None and sum(len(s.runs) for s in splitters) == 1:
                    b_value = _described_b_value(shell[0].attributes)
                volumes = []
                for splitter in splitters:
                    self._skip(splitter.unplaced, "Some images of this slice are missing")
                    self._skip(
                        splitter.repeated,
                        "It repeats another image's number and position",
                        is_loss=False,
                    )
                    volumes += self._volumes(splitter, merge=b_value is not None)
                yield from self._phases(plane, volumes, b_value)

    def _sort_of(self, item: Slice) -> tuple[object, ...]:
        verdict = self._judge(item.attributes)
        return (
            verdict.kind,
            verdict.computed,
            verdict.product,
            item.attributes.frame_of_reference_uid,
        )

    def _shells(self, slices: Run) -> list[tuple[float | None, Run]]:
        """By b-value. Siemens reports each direction's own, which strays a little."""
        stated = self._site_says(slices[0].attributes).get("b_value")
        if not self._has_b_values:
            return [(slices[0].b_value if stated is None else stated, slices)]
        # Canon and some Siemens versions leave the attribute out at b = 0.
        shells: list[Run] = []
        for same in sorted(grouped(slices, _b_value), key=lambda same: _b_value(same[0])):
            if shells and _b_value(same[0]) <= 1.025 * _b_value(shells[-1][0]):
                shells[-1] += same
            else:
                shells.append(same)
        return [(float(np.quantile([*map(_b_value, s)], 0.5, method="lower")), s) for s in shells]

    def _volumes(self, splitter: Splitter, *, merge: bool) -> list[_Volume]:
        groups: list[list[Run]] = []
        for run in sorted(splitter.runs, key=len, reverse=True):
            home = (
                next((g for g in groups if _repeats(splitter, g[0], run)), None) if merge else None
            )
            if home is None:
                groups.append([run])
            else:
                home.append(run)
        volumes = []
        for runs in groups:
            # A slice that lacks a direction would have another contrast, so it counts as missing.
            common = set.intersection(*({splitter.place[item] for item in run} for run in runs))
            partial = [item for run in runs for item in run if splitter.place[item] not in common]
            self._skip(partial, "Another diffusion direction of this slice is missing")
            runs = [[item for item in run if splitter.place[item] in common] for run in runs]
            if common:
                runs.sort(key=lambda run: in_order_made(run[0]))
                volumes.append(_Volume(runs, find_gaps(runs[0], splitter.depths_mm(runs[0]))))
        return volumes

    def _phases(
        self, plane: SliceGeometry, volumes: list[_Volume], b_value: float | None
    ) -> Iterator[tuple[Stack, AcquisitionAttributes]]:
        runs: dict[Stack, Run] = {}
        for volume in sorted(volumes, key=lambda volume: in_time(volume.runs[0])):
            if len(volume.runs[0]) * plane.rows * plane.columns > limits.MAX_VOXELS:
                self._skip(volume.runs[0], f"The stack has more than {limits.MAX_VOXELS:,} voxels")
            else:
                runs[self._make(plane, volume, b_value)] = volume.runs[0]
        yield from with_phases(runs)

    def _make(self, plane: SliceGeometry, volume: _Volume, b_value: float | None) -> Stack:
        run = volume.runs[0]
        attributes = run[0].attributes
        verdict, site = self._judge(attributes), self._site_says(attributes)
        grid = Grid(
            np.array([item.position_mm for item in run]),
            np.array(plane.cosines[3:]) * plane.spacing_mm[0],
            np.array(plane.cosines[:3]) * plane.spacing_mm[1],
            plane.rows,
            plane.columns,
            attributes.thickness_mm or attributes.spacing_mm or 1.0,
        )
        frames, *repeats = (tuple(item.frame for item in run) for run in volume.runs)
        return Stack(
            series_uid=self.uid,
            series_number=attributes.series_number,
            description=attributes.description or attributes.protocol,
            modality=attributes.modality,
            frame_of_reference_uid=attributes.frame_of_reference_uid,
            body_part=attributes.body_part,
            laterality=attributes.laterality,
            kind=verdict.kind,
            kind_reason=verdict.reason,
            weighting=verdict.weighting,
            fat_suppressed=verdict.fat_suppressed,
            computed=verdict.computed,
            reformatted=is_reformatted(attributes),
            contrast=site.get("contrast", Contrast.UNKNOWN),
            contrast_reason=_OVERRIDDEN if "contrast" in site else "",
            b_value=b_value,
            adc_unit_mm2_s=site.get("adc_unit_mm2_s"),
            acquisition=replace(
                attributes.acquisition,
                acquired=earliest(item.acquired for item in run),
                contrast_started=run[0].contrast_started,
            ),
            grid=grid,
            frames=frames,
            repeats=tuple(repeats),
            gaps=volume.gaps,
        )


def _alike(one: SliceGeometry, other: SliceGeometry) -> bool:
    pairs = zip(one.cosines + one.spacing_mm, other.cosines + other.spacing_mm, strict=True)
    same_size = (one.rows, one.columns) == (other.rows, other.columns)
    return same_size and all(abs(a - b) < _SAME_DIRECTION for a, b in pairs)


def _has_no_depth(slices: Run) -> bool:
    """Many images in one place, with nothing to say that one slice was scanned again and again."""
    told = {
        (s.position_mm, s.attributes, s.acquisition_number, s.temporal_position, s.trigger_time_ms)
        for s in slices
    }
    return len(slices) >= _MIN_PILED_SLICES and len(told) == 1


def _by_stack_id(slices: Run) -> list[Run]:
    """Some converters give every slice a stack of its own."""
    parts = grouped(slices, lambda item: item.attributes.stack_id)
    return parts if len(slices) > len(parts) else [slices]


def _b_value(item: Slice) -> float:
    return item.b_value or 0.0


def _described_b_value(attributes: AcquisitionAttributes) -> float | None:
    found = _DESCRIBED_B.findall(wording(attributes))
    return float(found[0]) if len(found) == 1 else None


def _repeats(splitter: Splitter, full: Run, run: Run) -> bool:
    """Whether `run` measures the slices of `full` again."""
    twins = {splitter.place[item]: item for item in full}
    return (
        2 * len(run) >= len(full)
        and abs(_echo_ms(run) - _echo_ms(full)) < 1
        and all(splitter.place[item] in twins for item in run)
        and np.allclose(run[0].position_mm, twins[splitter.place[run[0]]].position_mm, atol=0.5)
    )


def _echo_ms(run: Run) -> float:
    return run[0].attributes.acquisition.echo_time_ms or 0
