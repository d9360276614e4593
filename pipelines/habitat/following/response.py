"""Pairs each tumour with itself in the prior study, under one tracking UID."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pipelines.arrays import Floats
from pipelines.habitat.analysis import Tumour
from pipelines.habitat.comparing import are_opposite
from pipelines.habitat.following.change import Change
from pipelines.regions import Lesion

_FARTHEST_MM = 40.0


@dataclass(frozen=True)
class Followed:
    """A tumour, with its match in the prior study if it has one."""

    now: Tumour
    tracking_uid: str
    before: Tumour | None = None
    change: Change | None = None
    why_no_change: str | None = None
    """With a prior study, why no change is given."""


def follow(
    tumours: Sequence[Tumour],
    earlier: Sequence[Tumour],
    prior_findings: Mapping[str, Any] | None,
    compare: Callable[[Tumour, Tumour], Change | str],
) -> list[Followed]:
    """Pair each tumour with its match in the prior study.

    A tumour keeps its UID even where `compare` gives a reason in place of a change.
    """
    pairs = pair_lesions([one.lesion for one in tumours], [one.lesion for one in earlier])
    # The prior may itself have taken its UIDs from a still earlier study.
    reported = ((prior_findings or {}).get("details") or {}).get("tumours", ())
    inherited = {one["outline_uid"]: one["tracking_uid"] for one in reported}
    followed = []
    for index, now in enumerate(tumours):
        if index not in pairs:
            why = "no outline of the prior study is surely this tumour; give both the same name"
            followed.append(Followed(now, now.lesion.tracking_uid, why_no_change=why))
            continue
        before = earlier[pairs[index]]
        uid = inherited.get(before.lesion.tracking_uid, before.lesion.tracking_uid)
        if isinstance(change := compare(now, before), str):
            followed.append(Followed(now, uid, before, why_no_change=change))
        else:
            followed.append(Followed(now, uid, before, change))
    return followed


def pair_lesions(ours: Sequence[Lesion], theirs: Sequence[Lesion]) -> dict[int, int]:
    """Match lesions to `theirs` by tracking UID, then by arrangement, then by name."""
    here, there = (np.array([_centre_mm(one) for one in group]) for group in (ours, theirs))
    # The table moves between visits, so only positions relative to the others count.
    offsets_mm = (here - here.mean(axis=0))[:, None] - (there - there.mean(axis=0))
    pairs: dict[int, int] = {}

    def in_place(one: int, other: int) -> bool:
        near = np.linalg.norm(offsets_mm[one, other]) < _FARTHEST_MM
        return len(ours) == len(theirs) and bool(near)

    def namesakes(one: int, other: int) -> bool:
        name = ours[one].label.casefold()
        return (
            name == theirs[other].label.casefold()
            and not re.fullmatch(r"lesion \d+", name)
            and not are_opposite(here[one, 0], there[other, 0])
        )

    tests: tuple[Callable[[int, int], bool], ...] = (
        lambda one, other: ours[one].tracking_uid == theirs[other].tracking_uid,
        in_place,
        namesakes,
    )
    for test in tests:
        free = [(a, b) for a, b in np.ndindex(len(ours), len(theirs)) if a not in pairs]
        passed = [(a, b) for a, b in free if b not in pairs.values() and test(a, b)]
        pairs |= {a: b for a, b in passed if sum(a == c or b == d for c, d in passed) == 1}
    return pairs


def _centre_mm(lesion: Lesion) -> Floats:
    mask = lesion.mask
    return mask.grid.to_patient(np.add(mask.corner, np.subtract(mask.voxels.shape, 1) / 2))
