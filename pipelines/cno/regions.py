"""Each lesion as a region of the report."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from pipelines import codes
from pipelines.cno.method import rule
from pipelines.cno.method.known import PackedPatch, Trace
from pipelines.cno.method.observation import Observation
from pipelines.cno.method.patch import Patch
from pipelines.cno.method.response import Change, FollowedLesion
from pipelines.codes import Code, private_code
from pipelines.findings import Colour, Evaluation, Measurement, Origin, Region
from pipelines.identity import derived_uid
from pipelines.imaging import meets_gap
from pipelines.wording import millilitres

_OEDEMA = Code("79654002", "SCT", "Edema")
_MARROW = Code("14016003", "SCT", "Bone marrow")
_STATION = private_code("station", "Station")
_RATIO = private_code("signal-ratio", "Signal over reference tissue")
_PRIOR_RATIO = private_code("prior-signal-ratio", "Signal over reference tissue in the prior study")
_PRIOR_VOLUME = private_code("prior-volume", "Volume in the prior study")
_SIGNAL_CHANGE = private_code("signal-change", "Signal change")
_UNMARKED = "It was found by subtraction, and may lie outside bone. Mark it if it is oedema."
_NUMBERED = re.compile(r"(?:Lesion|Signal change) (\d{1,6})")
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
        kind = "Lesion" if lesion.source else _SIGNAL_CHANGE.meaning
        label = known.label if known else ""
        # The number stays when a signal change is marked, or an unmarked lesion of 0.1.1 changes.
        if numbered := _NUMBERED.fullmatch(label):
            label = f"{kind} {numbered[1]}"
        while not label or label in labels:
            label = f"{kind} {next(numbers)}"
        regions.append(_region(lesion, label, uid, baseline=baseline))
    return tuple(regions)


def next_number(findings: Mapping[str, Any] | None) -> int:
    """The first lesion number that no earlier report has used."""
    return int(((findings or {}).get("details") or {}).get("next_lesion_number", 1))


def number_after(regions: Sequence[Region], first_number: int) -> int:
    """The first lesion number that these regions leave free."""
    found = (_NUMBERED.fullmatch(region.label) for region in regions)
    return max([first_number, *(int(match[1]) + 1 for match in found if match)])


def _region(lesion: FollowedLesion, label: str, uid: str, *, baseline: bool) -> Region:
    now, source = lesion.now, lesion.source
    station = now.station
    evaluations = [
        Evaluation("station", _STATION, private_code(station.name.replace(" ", "-"), station.name))
    ]
    if not baseline:
        change = private_code(lesion.change.name.lower().replace("_", "-"), lesion.change.value)
        evaluations.append(Evaluation("change", codes.CHANGE, change))
    trace = Trace(
        centre_mm=tuple(now.centre_mm.round(1).tolist()),
        radius_mm=round(rule.ball_radius_mm(now.place.volume_ml), 1),
        marked=source is not None,
        grown=bool(source and source.grown),
        outline=source
        and PackedPatch.of(Patch.of_mask(now.place if now.mask.is_empty else now.mask)),
    )
    return Region(
        label=label,
        tracking_uid=uid,
        finding=_OEDEMA if lesion.is_oedema else codes.LESION if source else _SIGNAL_CHANGE,
        site=_MARROW if lesion.is_oedema else None,
        side=station.side_of(now.centre_mm),
        colour=COLOURS[Change.UNCHANGED if baseline else lesion.change],
        origin=lesion.mark.origin if lesion.mark else _origin(lesion),
        stack=station.stack,
        mask=now.mask,
        measurements=tuple(_measurements(lesion)),
        evaluations=tuple(evaluations),
        notes=tuple(filter(None, _notes(lesion))),
        details=trace.model_dump(mode="json"),
    )


def _origin(lesion: FollowedLesion) -> Origin:
    return Origin.SEMIAUTOMATIC if lesion.source else Origin.AUTOMATIC


def _notes(lesion: FollowedLesion) -> Iterator[str]:
    source, before, earlier = lesion.source, lesion.before, lesion.earlier
    yield from (source.doubt, *source.notes) if source else (_UNMARKED,)
    if lesion.mark and before and earlier and earlier.marked and earlier.bright:
        own_ml = earlier.place.volume_ml
        if abs(own_ml - before.mask.volume_ml) > 0.1 * own_ml:
            yield (
                f"The prior's own outline held {millilitres(own_ml)}. It was measured again from "
                "this study's outline, so that a different drawing does not count as change."
            )
    if any(view and meets_gap(view.place, view.station.stack) for view in (lesion.now, before)):
        yield _GAP


def _measurements(lesion: FollowedLesion) -> Iterator[Measurement]:
    def volume(view: Observation) -> Measurement:
        grown = lesion.source and lesion.source.grown and not view.mask.is_empty
        interval = rule.GROWN_VOLUME.around(view.mask.volume_ml) if grown else None
        return replace(codes.volume(view.mask), interval=interval)

    now, before = lesion.now, lesion.before
    ratio = Measurement(
        "signal_ratio", "Signal ratio", now.signal_ratio, _RATIO, codes.RATIO, codes.MEDIAN
    )
    # A mark that gave no outline has no volume, unless the prior shows what has gone.
    if lesion.mark and now.mask.is_empty and (before is None or before.mask.is_empty):
        yield ratio
        return
    yield from (volume(now), ratio)
    if before:
        yield replace(
            volume(before), key="prior_volume_ml", label="Prior volume", concept=_PRIOR_VOLUME
        )
        yield replace(
            ratio,
            key="prior_signal_ratio",
            label="Prior ratio",
            value=before.signal_ratio,
            concept=_PRIOR_RATIO,
        )
