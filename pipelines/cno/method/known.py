"""The lesions that are known before any search: readers' marks, and the prior report's."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from pydantic import BaseModel, FiniteFloat, ValidationError

from pipelines.cno.method.foci import Patch, grow
from pipelines.cno.method.observation import patch_of
from pipelines.cno.method.response import Known
from pipelines.cno.method.stations import Station
from pipelines.errors import InputError
from pipelines.findings import Origin
from pipelines.regions.lesions import LesionSources
from pipelines.regions.outlining import outline_lesions


class Trace(BaseModel):
    """What a region's `details` keep so that the next visit can find the lesion again."""

    centre_mm: tuple[FiniteFloat, FiniteFloat, FiniteFloat]
    radius_mm: FiniteFloat
    marked: bool


class _Reported(BaseModel):
    label: str
    tracking_uid: str
    series_uid: str
    details: Trace


def marked_lesions(
    sources: LesionSources | None, stations: Sequence[Station]
) -> tuple[list[tuple[Station, Known]], list[str]]:
    """Each mark on every station that shows it, and notes on any that could not be used."""
    if sources is None:
        return [], []
    found, notes = [], list(sources.notes)
    for station in stations:
        if sources.why_not_on(station.stack):
            continue
        try:
            outlined = outline_lesions(sources, station.stack, station.stack.load())
        except InputError as error:
            notes.append(f"A mark on {station.name} was left out. {error}.")
            continue
        for lesion in outlined.lesions:
            known = Known(
                patch=patch_of(lesion.mask),
                label=lesion.label,
                tracking_uid=lesion.tracking_uid,
                marked=True,
                outline=lesion.mask,
                origin=lesion.origin,
                notes=lesion.warnings if lesion.origin is not Origin.MANUAL else (),
            )
            found.append((station, known))
    if not found:
        notes.append("No mark lies on the analysed series, so every lesion was followed.")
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
            if any(map(station.shares_frame_with, homes)) and station.margin_mm(centre_mm) > 0:
                known = Known(
                    patch=_outline_again(station, report.details),
                    label=report.label,
                    tracking_uid=report.tracking_uid,
                    marked=report.details.marked,
                )
                found.append((station, known))
    return found


def _outline_again(station: Station, trace: Trace) -> Patch:
    """A lesion that had resolved leaves nothing to outline, and may yet come back."""
    ball = Patch.ball(np.array(trace.centre_mm), max(trace.radius_mm, 3.0))
    grown = grow(station.scan.fine, ball.centre_mm)
    return grown if grown and 0.3 < grown.volume_ml / ball.volume_ml < 3 else ball
