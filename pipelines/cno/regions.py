"""Each lesion as a region of the report."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from pipelines import codes
from pipelines.cno.method.known import Trace
from pipelines.cno.method.response import Change, FollowedLesion
from pipelines.cno.method.rule import ball_radius_mm
from pipelines.codes import Code, private_code
from pipelines.findings import Colour, Evaluation, Measurement, Origin, Region
from pipelines.identity import derived_uid
from pipelines.imaging import meets_gap

_OEDEMA = Code("79654002", "SCT", "Edema")
_MARROW = Code("14016003", "SCT", "Bone marrow")
_STATION = private_code("station", "Station")
_RATIO = private_code("signal-ratio", "Signal over reference tissue")
_PRIOR_RATIO = private_code("prior-signal-ratio", "Signal over reference tissue in the prior study")
_PRIOR_VOLUME = private_code("prior-volume", "Volume in the prior study")
_NOT_IN_BONE = "No cortex or dark marrow was seen around it, so it may lie outside bone."
_GAP = "A slice is missing at this lesion, so its volume is uncertain."

COLOURS: dict[Change, Colour] = {
    Change.NEW: (255, 80, 80),
    Change.INCREASED: (255, 150, 40),
    Change.DECREASED: (90, 200, 255),
    Change.RESOLVED: (80, 220, 140),
    Change.UNCHANGED: (255, 230, 90),
    Change.NOT_ASSESSED: (200, 170, 255),
}


def regions_of(
    lesions: Sequence[FollowedLesion], study_uid: str, *, first_number: int, baseline: bool
) -> tuple[Region, ...]:
    """The followed lesions as regions.

    A lesion keeps the label and tracking UID that it had; others are numbered on from there.
    """
    numbers, regions = count(first_number), list[Region]()
    for lesion in lesions:
        # When a lesion splits, the first part keeps its identity.
        taken = {region.tracking_uid for region in regions}
        known = next(
            (one for one in (lesion.earlier, lesion.mark) if one and one.tracking_uid not in taken),
            None,
        )
        place = np.round(lesion.now.centre_mm).astype(int).tolist()
        uid = known.tracking_uid if known else derived_uid("cno", study_uid, place, len(regions))
        labels = {region.label for region in regions}
        label = known.label if known else ""
        while not label or label in labels:
            label = f"Lesion {next(numbers)}"
        regions.append(_region(lesion, label, uid, baseline=baseline))
    return tuple(regions)


def next_number(findings: Mapping[str, Any] | None) -> int:
    """The first lesion number that no earlier report has used."""
    return int(((findings or {}).get("details") or {}).get("next_lesion_number", 1))


def number_after(regions: Sequence[Region], first_number: int) -> int:
    """The first lesion number that these regions leave free."""
    found = (re.fullmatch(r"Lesion (\d{1,6})", region.label) for region in regions)
    return max([first_number, *(int(match[1]) + 1 for match in found if match)])


def _region(lesion: FollowedLesion, label: str, uid: str, *, baseline: bool) -> Region:
    now, mark = lesion.now, lesion.mark
    station = now.station
    evaluations = [
        Evaluation("station", _STATION, private_code(station.name.replace(" ", "-"), station.name))
    ]
    if not baseline:
        change = private_code(lesion.change.name.lower().replace("_", "-"), lesion.change.value)
        evaluations.append(Evaluation("change", codes.CHANGE, change))
    trace = Trace(
        centre_mm=tuple(now.centre_mm.round(1).tolist()),
        radius_mm=round(ball_radius_mm(now.place.volume_ml), 1),
        marked=bool(mark or (lesion.earlier and lesion.earlier.marked)),
    )
    in_bone = lesion.in_bone or trace.marked
    gap = any(view and meets_gap(view.place, view.station.stack) for view in (now, lesion.before))
    warnings = ((_NOT_IN_BONE, not in_bone), (_GAP, gap))
    return Region(
        label=label,
        tracking_uid=uid,
        finding=_OEDEMA if in_bone else codes.LESION,
        site=_MARROW if in_bone else None,
        side=station.side_of(now.centre_mm),
        colour=COLOURS[Change.UNCHANGED if baseline else lesion.change],
        origin=mark.origin if mark else Origin.AUTOMATIC,
        stack=station.stack,
        mask=now.mask,
        measurements=tuple(_measurements(lesion)),
        evaluations=tuple(evaluations),
        notes=(*(mark.notes if mark else ()), *(note for note, applies in warnings if applies)),
        details=trace.model_dump(mode="json"),
    )


def _measurements(lesion: FollowedLesion) -> Iterator[Measurement]:
    ratio = Measurement(
        "signal_ratio", "Signal ratio", lesion.now.signal_ratio, _RATIO, codes.RATIO, codes.MEDIAN
    )
    yield from (codes.volume(lesion.now.mask), ratio)
    if before := lesion.before:
        volume = codes.volume(before.mask)
        yield replace(volume, key="prior_volume_ml", label="Prior volume", concept=_PRIOR_VOLUME)
        yield replace(
            ratio,
            key="prior_signal_ratio",
            label="Prior ratio",
            value=before.signal_ratio,
            concept=_PRIOR_RATIO,
        )
