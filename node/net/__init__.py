"""Talks to other systems, mostly by DIMSE or DICOMweb. It knows nothing of the ledger.

`archive` opens a PACS to search and fetch from, `storing` a connection to send files on, and
`sending` sends whole folders. They choose between the protocols in `dimse` and `web`.
`messaging` opens a system that takes HL7 or FHIR.
"""

__all__ = [
    "archive",
    "commitment",
    "messaging",
    "query_retrieve",
    "sending",
    "status",
    "storing",
    "transfer",
]
