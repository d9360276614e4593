"""A result as an HL7 v2 message or a FHIR transaction, for the RIS and the dictation system.

Start with `content`, which both formats are written from. `encode` picks a destination's format.
"""

__all__ = ["content", "encode", "extract", "fhir", "hl7"]
