"""What headers and labels say about which organ is meant."""

import re

from pipelines.imaging.classify.words import words
from pipelines.imaging.study import Stack

_LIVER = words("liver|hepat[a-z]*|hcc|leber[a-z]*|foie|h[ií]gado|fegato|lever")
_ORGANS = {
    **dict.fromkeys(("liver", "leber", "foie", "higado", "fegato", "lever"), "liver"),
    **{name: name for name in ("spleen", "aorta", "gallbladder")},
}
_OTHER_ORGAN = words(
    "kidney|renal|rcc|nieren?[a-z]*|adrenal|spleen|splenic|pancrea[a-z]*|gall ?bladder|gb|lungs?|"
    "pulmonary|pleural?|stomach|gastric|colon|bowel|ovar[a-z]*|bladder|breast|bone|rib|nodes?|"
    "nodal|muscle|brain|thyroid|ascites"
)
_HOLDS_LIVER = words("[a-z]*(abd|liver|chest|thora|body|trunk|torso)[a-z]*|cap|tap")
_OTHER_PART = words(
    "head[a-z]*|brain|skull|face|orbit|sinus|jaw|iac|neck|thyroid|c ?spine|pelvis|hip|prostate|"
    "bladder|rectum|extremity|[a-z]*limb|leg|thigh|femur|knee|calf|ankle|foot|shoulder|arm|"
    "humerus|elbow|forearm|wrist|hand"
)


def organ_named(label: str, meaning: str) -> str:
    """`liver`, `spleen`, `aorta` or `gallbladder` for an outline of the whole of it, or else empty.

    The coded type counts only under an editor's default label: "Segment 7" may well be a part.
    """
    is_default = re.fullmatch("(segment|label|roi)?[ _]?1?", label, re.IGNORECASE)
    name = re.sub("[^a-z0-9]", "", (meaning if is_default else label).lower())
    return _ORGANS.get(name.removeprefix("whole").removeprefix("entire"), "")


def names_liver(*texts: str) -> bool:
    """Tells whether any of the texts names the liver."""
    return any(_LIVER.search(_plain(text)) for text in texts)


def names_other_organ(label: str) -> bool:
    """Tells whether a label names only another organ. "Colon metastasis in liver" does not."""
    return bool(_OTHER_ORGAN.search(_plain(label))) and not names_liver(label)


def is_other_body_part(stack: Stack) -> bool:
    """Tells whether the headers place a stack away from the liver.

    Body Part Examined names one region of a longer scan, so the description may overrule it.
    """
    may_hold_liver = _HOLDS_LIVER.search(_plain(f"{stack.body_part} {stack.description}"))
    is_short = stack.grid.thicknesses_mm.sum() < 350 or stack.body_part.upper() != "PELVIS"
    return bool(_OTHER_PART.search(_plain(stack.body_part)) and is_short and not may_hold_liver)


def _plain(text: str) -> str:
    return text.lower().replace("_", " ")
