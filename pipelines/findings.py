"""What a pipeline found, free of any DICOM encoding."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from enum import StrEnum
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from pipelines.imaging.grid import Mask, Volume
    from pipelines.imaging.study import Instance, Stack

Colour = tuple[int, int, int]
"""sRGB, 0 to 255."""

LESION_COLOURS: tuple[Colour, ...] = ((255, 176, 0), (86, 180, 233), (0, 200, 140), (230, 120, 190))
"""For a study's lesions in turn."""

PRIVATE_SCHEME = "99COREAD"
"""The coding scheme for concepts that no standard scheme has."""


@dataclass(frozen=True)
class Code:
    """A coded concept (PS3.3 8.8). The meaning is only its wording and takes no part in `==`."""

    value: str
    scheme_designator: str
    meaning: str = field(compare=False)
    scheme_version: str | None = None


class Provenance(StrEnum):
    """What a model was made from."""

    PUBLIC_DATA = "public-data"
    SITE_DATA = "site-data"
    RULE = "rule"
    PHANTOM = "phantom"


class Origin(StrEnum):
    """How an outline came about; the values are DICOM's Segment Algorithm Types."""

    MANUAL = "MANUAL"
    SEMIAUTOMATIC = "SEMIAUTOMATIC"
    AUTOMATIC = "AUTOMATIC"


@dataclass(frozen=True)
class Evidence:
    """The model behind a classification."""

    name: str
    version: str
    provenance: Provenance
    sentence: str
    """What the model rests on, in words for a radiologist."""


@dataclass(frozen=True)
class Measurement:
    """One measured value of a region, with its concept and unit."""

    key: str
    """Its name in `findings.json`, with the unit: `volume_ml`."""
    label: str
    """Its name on the key image: "Volume"."""
    value: float
    concept: Code
    unit: Code
    derivation: Code | None = None
    method: Code | None = None
    interval: tuple[float, float] | None = None
    """The 90% interval of an estimate, which also limits how exactly it is printed."""


@dataclass(frozen=True)
class Probability:
    """A model's probability of one diagnosis."""

    key: str
    concept: Code
    """The diagnosis that it is the probability of."""
    value: float
    interval: tuple[float, float] | None = None
    """The 95% interval."""


@dataclass(frozen=True)
class Evaluation:
    """A coded answer, such as a class or a change. `findings.json` shows `key: value.meaning`."""

    key: str
    concept: Code
    value: Code


@dataclass(frozen=True, kw_only=True)
class Region:
    """A lesion or part of one: a mask on a stack, a whole photograph, or only numbers."""

    label: str
    tracking_uid: str
    """The same for the same lesion in every study."""
    own_uid: str | None = None
    """That of its mark or outline in this study, where `tracking_uid` comes from the prior."""
    finding: Code
    category: Code | None = None
    """None means Morphologically Abnormal Structure."""
    description: str = ""
    """How the label reads to a radiologist, where that differs."""
    shown_label: str = ""
    """Its name in the viewer and in messages, if `label` suits only programs."""
    site: Code | None = None
    side: Literal["left", "right"] | None = None
    colour: Colour = LESION_COLOURS[0]
    origin: Origin = Origin.AUTOMATIC
    stack: Stack | None = None
    mask: Mask | None = None
    """On `stack.grid`. It may be empty."""
    image: Instance | None = None
    flagged: bool = False
    """Whether `image` belongs in the key object selection."""
    measurements: tuple[Measurement, ...] = ()
    probabilities: tuple[Probability, ...] = ()
    evaluations: tuple[Evaluation, ...] = ()
    notes: tuple[str, ...] = ()
    details: Mapping[str, Any] = field(default_factory=dict)
    """JSON that stays with the job and out of the report, such as raw features."""

    def name(self, number: int) -> str:
        """What a person sees it called, as region `number` of a result."""
        return self.shown_label or self.label.strip() or f"Region {number}"

    def withheld(self, reason: str) -> Region:
        """The same region, whose first note says why it gets no class."""
        others = (note for note in self.notes if note != reason)
        return replace(self, notes=(f"The class is withheld. {reason}", *others))


@dataclass(frozen=True)
class Overlay:
    """A mask drawn over a slice, as an outline or filled."""

    mask: Mask
    """On the grid of the panel's volume."""
    colour: Colour
    filled: bool = False


@dataclass(frozen=True, eq=False)
class Line:
    """A path drawn over a slice: one point is a cross, and two are a caliper."""

    points_mm: NDArray[np.float64]
    """(points, 3), in the patient."""
    colour: Colour
    label: str = ""


@dataclass(frozen=True, kw_only=True)
class SlicePanel:
    """One slice, which the node draws with orientation letters and a scale."""

    volume: Volume
    index: int
    overlays: tuple[Overlay, ...] = ()
    lines: tuple[Line, ...] = ()
    caption: str = ""
    window: tuple[float, float] | None = None
    """The values drawn black and white; None takes them from the volume."""
    focus: Mask | None = None
    """Zoom to this and its surroundings; None shows the whole body."""
    width_mm: float | None = None
    """How much to show about `focus`, where pictures must share a scale."""
    window_of: Volume | None = None
    """The volume that gives the default window, if this one is only a section of it."""


@dataclass(frozen=True)
class PicturePanel:
    """A finished picture, such as a photograph or a chart on black."""

    rgb: NDArray[np.uint8]
    caption: str = ""
    frame: Colour | None = None


@dataclass(frozen=True, kw_only=True)
class KeyImage:
    """One page. The node adds the title, conclusion, evidence and research notice."""

    panels: tuple[SlicePanel | PicturePanel, ...]
    columns: int = 3
    subtitle: str = ""
    regions: tuple[Region, ...] | None = None
    """Those to tabulate on this page; None means all."""


@dataclass(frozen=True, kw_only=True)
class ParametricMap:
    """A quantity for every voxel of a stack, such as ADC."""

    label: str
    quantity: Code
    unit: Code
    stack: Stack
    values: NDArray[np.float32]
    """On `stack.grid`."""
    window: tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class Findings:
    """Everything that one run of a pipeline found."""

    summary: str
    """One or two sentences: what a radiologist reads first."""
    report_text: str = ""
    """Two or three plain sentences to paste into a report; without them the summary serves."""
    conclusion: str | None = None
    """The class or response as a word for programs, such as `stable`; None if there is none."""
    model: Evidence | None = None
    regions: tuple[Region, ...] = ()
    notes: tuple[str, ...] = ()
    """Limits that the reader must know, such as why a class was withheld."""
    key_images: tuple[KeyImage, ...] = ()
    maps: tuple[ParametricMap, ...] = ()
    details: Mapping[str, Any] = field(default_factory=dict)

    @property
    def dictated(self) -> str:
        """The text for a report, which every result has."""
        return self.report_text or self.summary

    def as_json(self) -> dict[str, Any]:
        """This job's part of a `findings.json` entry."""
        return {
            "conclusion": self.conclusion,
            "summary": self.summary,
            "report_text": self.dictated,
            "model": None if self.model is None else asdict(self.model),
            "regions": [_region_json(region) for region in self.regions],
            "notes": list(self.notes),
            "details": dict(self.details),
        }


def _region_json(region: Region) -> dict[str, Any]:
    estimates: tuple[Measurement | Probability, ...] = (*region.measurements, *region.probabilities)
    return {
        "label": region.label,
        "description": region.description,
        "tracking_uid": region.tracking_uid,
        "own_uid": region.own_uid or region.tracking_uid,
        "origin": region.origin.lower(),
        "side": region.side,
        "series_uid": region.stack.series_uid if region.stack else None,
        "measurements": {item.key: float(item.value) for item in region.measurements},
        "probabilities": {item.key: float(item.value) for item in region.probabilities},
        "intervals": {
            item.key: [float(end) for end in item.interval] for item in estimates if item.interval
        },
        "evaluations": {item.key: item.value.meaning for item in region.evaluations},
        "notes": list(region.notes),
        "details": dict(region.details),
    }
