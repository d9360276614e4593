"""The lesions that are known before any search: readers' marks, and the prior report's."""

import base64
import math
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, FiniteFloat, PositiveInt, ValidationError

from pipelines.cno.method.marks import outline_mark, trace_of
from pipelines.cno.method.patch import Patch
from pipelines.cno.method.stations import Station
from pipelines.cno.method.tissue import why_not_oedema
from pipelines.errors import InputError
from pipelines.findings import Origin
from pipelines.imaging import Mask
from pipelines.regions.lesions import LesionSources
from pipelines.regions.marks import Mark, Shape
from pipelines.regions.outlining import outline_lesions
from pipelines.regions.placing import PlacedMark

_DARK = "Nothing at the mark is brighter than the tissue around it, so it has no outline."
_DARK_RADIUS_MM = 5.0


@dataclass(frozen=True, eq=False, kw_only=True)
class Known:
    """A lesion that a reader has marked, or anything that an earlier report has listed."""

    place: Mask
    """On its station's grid, and never empty."""
    label: str
    tracking_uid: str
    marked: bool
    bright: bool = True
    """False where it had resolved, or nothing stands out at the mark."""
    grown: bool = False
    reported: bool = False
    doubt: str = ""
    """Why it is not taken for marrow oedema."""
    origin: Origin = Origin.SEMIAUTOMATIC
    notes: tuple[str, ...] = ()

    @cached_property
    def patch(self) -> Patch:
        return Patch.of_mask(self.place)


class PackedPatch(BaseModel):
    """A patch as JSON."""

    shape: tuple[PositiveInt, PositiveInt, PositiveInt]
    to_mm: list[tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]]
    bits: str
    """The voxels, one bit each, deflated and in Base64."""

    @classmethod
    def of(cls, patch: Patch) -> Self:
        bits = base64.b64encode(zlib.compress(np.packbits(patch.flags).tobytes())).decode()
        to_mm = patch.to_mm.round(5).tolist()
        return cls.model_validate({"shape": patch.flags.shape, "to_mm": to_mm, "bits": bits})

    def unpacked(self) -> Patch:
        bits = np.frombuffer(zlib.decompress(base64.b64decode(self.bits)), np.uint8)
        flags = np.unpackbits(bits, count=math.prod(self.shape)).reshape(self.shape)
        return Patch(flags.astype(bool), np.array(self.to_mm))


class Trace(BaseModel):
    """What a region's `details` keep so that the next visit can find the lesion again."""

    centre_mm: tuple[FiniteFloat, FiniteFloat, FiniteFloat]
    radius_mm: FiniteFloat
    marked: bool
    grown: bool = True
    outline: PackedPatch | None = None
    """Of a marked lesion, or its place if it has resolved. Release 0.1.1 kept none."""


class _Reported(BaseModel):
    label: str
    tracking_uid: str
    series_uid: str
    measurements: dict[str, float]
    details: Trace


def marked_lesions(
    sources: LesionSources | None, stations: Sequence[Station]
) -> tuple[list[tuple[Station, Known]], list[str]]:
    """Each mark on its station, each outline on all that show it, and notes on any left out."""
    if sources is None:
        return [], []
    found, notes = [], list(sources.notes)
    homes = [_home(placed, sources, stations) for placed in sources.marks]
    for station in stations:
        marks = tuple(
            one for one, home in zip(sources.marks, homes, strict=True) if home is station
        )
        own = replace(sources, marks=marks)
        if (marks or own.outlines) and not own.why_not_on(station.stack):
            try:
                found += [(station, known) for known in _outlined(own, station)]
            except InputError as error:
                # An outline is tried on every station, and most do not show it.
                if marks or station.stack.gaps or len(stations) == 1:
                    notes.append(f"A mark was left out of {station.name}. {error}.")
    if None in homes or ((sources.marks or sources.outlines) and not found):
        notes.append("A mark or outline does not lie on the analysed series, and was left out.")
    return found, notes


def reported_lesions(
    findings: Mapping[str, Any] | None, stations: Sequence[Station]
) -> list[tuple[Station, Known]]:
    """The regions of the prior's `findings.json` entry, on the prior's stations."""
    found = []
    for region in (findings or {}).get("regions") or ():
        try:
            report = _Reported.model_validate(region)
        except ValidationError:
            continue
        centre_mm = np.array(report.details.centre_mm)
        homes = [one for one in stations if one.stack.series_uid == report.series_uid]
        for station in stations:
            near = any(map(station.shares_frame_with, homes)) and station.margin_mm(centre_mm) > 0
            if near and (known := _as_reported(report, station)):
                found.append((station, known))
    return found


def _home(
    placed: PlacedMark, sources: LesionSources, stations: Sequence[Station]
) -> Station | None:
    """The station that a mark was drawn on, or else the one that shows it best."""
    alone, mark = replace(sources, outlines=(), marks=(placed,)), placed.mark
    return max(
        (
            one
            for one in stations
            if not alone.why_not_on(one.stack) and not trace_of(mark, one.stack.grid).is_empty
        ),
        key=lambda one: (
            alone.drawn_on(one.stack),
            mark.slice_on(one.stack.grid) is not None,
            one.margin_mm(mark.centre_mm),
        ),
        default=None,
    )


def _outlined(sources: LesionSources, station: Station) -> list[Known]:
    volume, dark = station.stack.load(), list[Mark]()

    def grow(mark: Mark) -> Mask:
        if not (mask := outline_mark(mark, volume)).is_empty:
            return mask
        # The place still matters: the prior may show a lesion there.
        dark.append(mark)
        return Patch.ball(mark.centre_mm, _DARK_RADIUS_MM).on(volume.grid)

    return [
        Known(
            place=lesion.mask,
            label=lesion.label,
            tracking_uid=lesion.tracking_uid,
            marked=True,
            bright=lesion.mark not in dark,
            grown=lesion.mark is not None,
            doubt=why_not_oedema(station, lesion.mask, lesion.label),
            origin=lesion.origin,
            notes=(_DARK,) if lesion.mark in dark else lesion.warnings,
        )
        for lesion in outline_lesions(sources, station.stack, volume, grower=grow).lesions
    ]


def _as_reported(report: _Reported, station: Station) -> Known | None:
    trace, bright = report.details, report.measurements.get("volume_ml", 0) > 0
    centre_mm = np.array(trace.centre_mm)
    patch = Patch.ball(centre_mm, max(trace.radius_mm, _DARK_RADIUS_MM))
    place = (trace.outline.unpacked() if trace.outline else patch).on(station.stack.grid)
    if trace.marked and bright and not trace.outline:
        grown = outline_mark(Mark(Shape.POINT, centre_mm[None]), station.stack.load())
        place = place if grown.is_empty else grown
    if place.is_empty:
        return None
    return Known(
        place=place,
        label=report.label,
        tracking_uid=report.tracking_uid,
        marked=trace.marked,
        bright=bright,
        grown=trace.grown,
        reported=True,
        doubt=why_not_oedema(station, place, report.label) if trace.marked else "",
    )
