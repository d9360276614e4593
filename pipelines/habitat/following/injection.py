"""The contrast agent and dose of a scan, and how those of two visits differ."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass

from pydicom import Dataset

from pipelines.imaging import Stack

_AGENTS = {
    "gadoterate": "gadoter|dotarem|clariscan|dota(?![a-z])|dotagraf|artirem",
    "gadobutrol": "gadobut|gad[oa]vist",
    "gadoteridol": "gadoteridol|prohance",
    "gadobenate": "gadoben|multihance|bopta",
    "gadopentetate": "gadopent|magnevist",
    "gadodiamide": "gadodiamid|omniscan",
    "gadoxetate": "gadoxet|primovist|eovist",
    "gadopiclenol": "gadopiclenol|elucirem|vueway",
}
_VOLUME = re.compile(r"(\d+(?:[.,]\d+)?) ?(?:ml|cc)(?![a-z/])")
_NO_NAME = re.compile(r"gd|gad|gado|gadolinium|contrast|iv|yes|y|none|no|km|ml|cc|applied")
_SAME_DOSE = 0.15
_OTHER_AGENT = 1.5
"""How many times more or less strongly another agent is assumed to enhance."""


@dataclass(frozen=True)
class Injection:
    """What a post-contrast scan's header says was given; empty or None where it is silent."""

    agent: str
    volume_ml: float | None
    weight_kg: float | None

    @classmethod
    def of(cls, post: Stack) -> Injection:
        header = post.frames[0].instance.header()
        coded = next(iter(header.get("ContrastBolusAgentSequence") or ()), Dataset())
        text = f"{header.get('ContrastBolusAgent') or ''} {coded.get('CodeMeaning') or ''}".lower()
        known = [name for name, words in _AGENTS.items() if re.search(words, text)]
        words = (word for word in re.findall("[a-z]+", text) if not _NO_NAME.fullmatch(word))
        written = _VOLUME.search(text)
        volume_ml = (
            _positive(header, "ContrastBolusTotalDose")
            or _positive(header, "ContrastBolusVolume")
            or _positive(coded, "ContrastBolusVolume")
            or (float(written[1].replace(",", ".")) if written else None)
        )
        # "Gadoteridol" also begins as gadoterate does, and comes later in the list.
        agent = known[-1] if known else " ".join(words)
        return cls(agent, volume_ml, _positive(header, "PatientWeight"))

    def against(self, earlier: Injection) -> tuple[str | None, float, float]:
        """How it differs, and the least and most that this could multiply the enhancement by."""
        if self.agent and earlier.agent and self.agent != earlier.agent:
            what = f"the contrast agent differs ({earlier.agent} then, {self.agent} now)"
            return what, 1 / _OTHER_AGENT, _OTHER_AGENT
        if not (self.volume_ml and earlier.volume_ml):
            return None, 1, 1
        doses, unit = (earlier.volume_ml, self.volume_ml), "mL"
        if self.weight_kg and earlier.weight_kg:
            doses, unit = (doses[0] / earlier.weight_kg, doses[1] / self.weight_kg), "mL/kg"
        if math.isclose(*doses, rel_tol=_SAME_DOSE):
            return None, 1, 1
        what = f"the contrast dose differs ({doses[0]:.3g} {unit} then, {doses[1]:.3g} now)"
        return what, min(doses[1] / doses[0], 1), max(doses[1] / doses[0], 1)


def _positive(dataset: Dataset, keyword: str) -> float | None:
    try:
        value = float(dataset.get(keyword) or 0)
    except (TypeError, ValueError):  # Such as "15 ml", or two values.
        return None
    return value if 0 < value < math.inf else None
