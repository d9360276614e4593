"""What messages say of a result. The ledger keeps it as JSON, so a new field needs a default."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Any, Self

from pydantic import BaseModel, ConfigDict

from pipelines.findings import Code

STUDY_UID = Code("110180", "DCM", "Study Instance UID")
REPLACEMENT_NOTICE = "This replaces an earlier result; disregard that one."


class _Value(BaseModel):
    model_config = ConfigDict(frozen=True, hide_input_in_errors=True)


class Issuer(_Value):
    """Who issued an identifier."""

    name: str = ""
    universal_id: str = ""
    universal_id_type: str = ""
    """Such as `ISO` or `URI`; DICOM and HL7 use the same words."""


class Filing(_Value):
    """The patient and study that a result is filed under."""

    patient_id: str
    issuer: Issuer
    name: str
    """As DICOM writes it."""
    birth_date: date | None
    sex: str
    accession_number: str
    accession_issuer: Issuer
    study_uid: str
    started: datetime | None

    @property
    def record(self) -> tuple[str, Issuer, str]:
        """What a receiver finds a report by. No correction may move one to another record."""
        return self.patient_id, self.issuer, self.accession_number


class Observation(_Value):
    """One number or coded answer."""

    concept: Code
    key: str
    """As in `findings.json`. With `label`, it tells apart observations of one concept."""
    label: str
    number: Decimal | None = None
    unit: Code | None = None
    answer: Code | None = None
    methods: tuple[Code, ...] = ()
    note: str = ""


class ObservationGroup(_Value):
    """What was found of one region."""

    label: str
    tracking_uid: str
    finding: Code
    site: Code | None
    side: Code | None
    observations: tuple[Observation, ...]
    notes: tuple[str, ...]


class ResultContent(_Value):
    """One result, with all that is needed to send it or to take it back."""

    uid: str
    filing: Filing
    analysis: Code
    algorithm: str
    device_uid: str
    created: datetime
    summary: str
    report_text: str
    conclusion: str | None
    evidence: str | None
    notes: tuple[str, ...]
    """The research notice is the last."""
    groups: tuple[ObservationGroup, ...]

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return cls.model_validate(stored)

    def as_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json")


@dataclass(frozen=True, kw_only=True)
class ReportUpdate:
    """What one message does to a destination's report: it begins, corrects or withdraws it."""

    uid: str
    report_uid: str
    """The same from a report's first message to its withdrawal."""
    created: datetime
    new: ResultContent | None
    """None for a withdrawal."""
    outdated: Sequence[ResultContent] = ()
    """What the destination shows, or may show, until then. Oldest first."""
    history: Sequence[ResultContent] = ()
    """Every earlier result under this report, so that a lesion keeps its number."""
    reason: str = ""

    @property
    def latest(self) -> ResultContent:
        return self.new or self.outdated[-1]

    @property
    def notice(self) -> str:
        """What readers are told of the outdated results."""
        if self.new:
            return REPLACEMENT_NOTICE
        return f"Result withdrawn. {self.reason} Review any report that relied on it."
