"""What a phantom's series hold, before any DICOM encoding."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from enum import StrEnum
from typing import Any

from pipelines.imaging import Kind, Volume


class Vendor(StrEnum):
    """The makers of scanners whose conventions a phantom can follow."""

    SIEMENS = "SIEMENS"
    GE = "GE MEDICAL SYSTEMS"
    PHILIPS = "Philips Medical Systems"
    CANON = "CANON_MEC"


@dataclass(frozen=True)
class Image:
    """One stack. Values are HU, mm²/s, or MR signal, which is stored in whole numbers to 65535."""

    volume: Volume
    kind: Kind
    _: KW_ONLY
    b_value: float | None = None
    fat_suppressed: bool = False
    after_s: float = 0
    """From the start of its series, which sets the phases of a dynamic one apart."""


@dataclass(frozen=True)
class Series:
    """Images of one size under one Series Instance UID: b-values, Dixon parts, phases, stations."""

    images: Sequence[Image]
    _: KW_ONLY
    description: str = ""
    """Empty gives a vendor's usual one."""
    contrast: bool = False
    """Whether an agent is named. With several phases, the injection follows the first."""
    enhanced: bool = False
    implicit_vr: bool = False
    attributes: Mapping[str, Any] = field(default_factory=dict)
    """Set last, at the top level, by keyword; None removes the attribute."""
