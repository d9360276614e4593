"""The kinds of object that a result is made of."""

from enum import StrEnum


class ResultKind(StrEnum):
    """A kind of object that a result may hold."""

    SEG = "seg"
    SR = "sr"
    KEY_IMAGE = "key-image"
    PRESENTATION_STATE = "presentation-state"
    PARAMETRIC_MAP = "parametric-map"
    KEY_OBJECTS = "key-objects"
    REJECTION_NOTE = "rejection-note"
    MESSAGE = "message"
    WITHDRAWAL_MESSAGE = "withdrawal-message"


MESSAGE_KINDS = frozenset({ResultKind.MESSAGE, ResultKind.WITHDRAWAL_MESSAGE})
"""HL7 or FHIR, each written for one destination. All other kinds are DICOM."""

DEFAULT_KINDS = frozenset(
    {ResultKind.SEG, ResultKind.SR, ResultKind.KEY_IMAGE, ResultKind.KEY_OBJECTS}
)
"""What a destination takes unless its profile says otherwise."""
