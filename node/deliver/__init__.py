"""Sends results to the destinations, and notifications to the webhook.

`service` is the process, with a `sender` for each DICOM destination and a `messenger` for each HL7
or FHIR one. What is due, and what each answer leads to, is decided by `node.ledger.deliveries`.
"""

__all__ = ["commitment", "messenger", "sender", "service", "webhook"]
