"""What an answer means for whoever asked: a DIMSE status (PS3.7 C, PS3.4 B.2.3), or a refusal."""

from dataclasses import dataclass

SUCCESS = 0x0000
PROCESSING_FAILURE = 0x0110
DUPLICATE = 0x0111
NO_SUCH_INSTANCE = 0x0112
INVALID_ARGUMENT = 0x0115
CLASS_INSTANCE_CONFLICT = 0x0119
CLASS_NOT_SUPPORTED = 0x0122
NO_SUCH_ACTION = 0x0123
RESOURCE_LIMITATION = 0x0213
OUT_OF_RESOURCES = 0xA700
DOES_NOT_MATCH = 0xA900
STORED_BUT_DOES_NOT_MATCH = 0xB007
CANNOT_UNDERSTAND = 0xC000
SYNTAX_NOT_SUPPORTED = 0xC122


@dataclass(frozen=True)
class Refusal:
    """Why a destination did not take an HL7 or FHIR message, in our own words."""

    words: str
    final: bool
    """Whether the same message will only be refused again."""


@dataclass(frozen=True)
class DimseStatus:
    """The status with which a request was answered."""

    code: int
    comment: str = ""
    """Our own words. A peer's comment may name the patient, so it is never read."""

    @property
    def stored(self) -> bool:
        is_warning = self.code in (0x0001, 0x0107, 0x0116) or self.code >> 12 == 0xB
        return is_warning or self.code in (SUCCESS, DUPLICATE)

    @property
    def may_pass(self) -> bool:
        """Whether the same request may succeed later. Many systems answer Cxxx to any trouble."""
        if self.code >> 12 == 0xC:
            return self.code != SYNTAX_NOT_SUPPORTED
        return self.code >> 8 == 0xA7 or self.code in (PROCESSING_FAILURE, RESOURCE_LIMITATION)

    def __str__(self) -> str:
        from pynetdicom.status import STORAGE_SERVICE_CLASS_STATUS

        meaning = self.comment or STORAGE_SERVICE_CLASS_STATUS.get(self.code, ("", ""))[1]
        return f"status {self.code:04X}" + (f" ({meaning})" if meaning else "")
