"""Which part and side of the body a study shows, where its headers say."""

import re
from collections.abc import Sequence
from typing import Literal

from pipelines.imaging.study import Stack, Study

Side = Literal["left", "right"]

# Body parts that share a line may show the same tumour.
_REGIONS = (
    "thigh femur hip knee leg lowerlimb lowerextremity extremity",
    "calf lowerleg tibia fibula knee ankle leg lowerlimb lowerextremity extremity",
    "foot ankle leg lowerlimb lowerextremity extremity",
    "upperarm humerus shoulder elbow axilla arm upperlimb upperextremity extremity",
    "forearm radius ulna radiusulna elbow wrist arm upperlimb upperextremity extremity",
    "hand wrist finger thumb arm upperlimb upperextremity extremity",
    "abdomen abdomenpelvis pelvis retroperitoneum kidney liver back chestabdomen chestabdpelvis",
    "pelvis hip buttock gluteal groin sacrum thigh",
    "chest thorax breast axilla shoulder scapula back chestabdomen chestabdpelvis",
    "liver abdomen chest thorax",  # a staging CT is named for the first part that it covers
    "head neck headneck face",
)
_ANYWHERE = ("", "wholebody", "body", "unknown", "other")
_SIDE_WORDS: dict[Side, str] = {
    "left": "left|lt|links|gauche|izquierd[oa]",
    "right": "right|rechts|droite?|derech[oa]",  # "RT" is as often radiotherapy
}
_BOTH_SIDES = "bilat|bilateral|both|beide|beidseits|vs|versus"


def stated_side(study: Study, stacks: Sequence[Stack]) -> Side | None:
    """By the stacks' laterality, or else by the words of the study and of the first stack."""
    if stated := {stack.laterality for stack in stacks} - {""}:
        return "left" if stated == {"L"} else "right" if stated == {"R"} else None
    text = f"{study.description} {stacks[0].description}".lower()

    def says(words: str) -> bool:
        return bool(re.search(f"(?<![a-z])({words})(?![a-z])", text))

    said = [side for side, words in _SIDE_WORDS.items() if says(words)]
    return said[0] if len(said) == 1 and not says(_BOTH_SIDES) else None


def why_other_site(
    study: Study, stacks: Sequence[Stack], earlier: Study, before: Sequence[Stack]
) -> str | None:
    """Why two studies' stacks seem to show different parts of the body; None if they do not."""
    ours, theirs = _body_part(stacks), _body_part(before)
    if not (
        ours == theirs
        or ours in _ANYWHERE
        or theirs in _ANYWHERE
        or any({ours, theirs} <= set(region.split()) for region in _REGIONS)
    ):
        return f"it shows the {theirs}, not the {ours}"
    side, earlier_side = stated_side(study, stacks), stated_side(earlier, before)
    if side and earlier_side and side != earlier_side:
        return f"it shows the {earlier_side} side, not the {side}"
    return None


def _body_part(stacks: Sequence[Stack]) -> str:
    stated = (stack.body_part for stack in stacks if stack.body_part)
    return re.sub("[^a-z]", "", next(stated, "").lower())
