"""A message in the format of its destination."""

from node.config.deliver import Destination, MessageFormat
from node.messages.content import ReportUpdate
from node.messages.fhir import encode_fhir
from node.messages.hl7 import encode_hl7

MEDIA_TYPES = {".hl7": "x-application/hl7-v2+er7", ".json": "application/fhir+json"}


def suffix_for(to: Destination) -> str:
    """How the files of a destination's messages end."""
    return ".hl7" if to.message_format is MessageFormat.HL7 else ".json"


def encode_message(update: ReportUpdate, to: Destination) -> bytes:
    """Write a message as it is sent, less any framing."""
    if to.message_format is MessageFormat.HL7:
        return encode_hl7(update, to.hl7)
    return encode_fhir(update, to.patient_systems)
