"""Reads the notes with which a PACS takes objects out of a study (IHE IOCM)."""

from contextlib import suppress
from dataclasses import dataclass

from node.ledger.schema.studies import Rejection
from node.net.files import is_usable_uid
from node.spool.incoming import IncomingInstance
from pipelines.errors import InputError
from pipelines.imaging.study import Instance

# Document titles, from PS3.16 CID 7010.
_REASONS = {
    ("113001", "DCM"): Rejection.QUALITY,
    ("113037", "DCM"): Rejection.PATIENT_SAFETY,
    ("113038", "DCM"): Rejection.WRONG_WORKLIST_ENTRY,
    ("113039", "DCM"): Rejection.RETENTION_EXPIRED,
}
_EVIDENCE = ("CurrentRequestedProcedureEvidenceSequence", "ReferencedSeriesSequence")


@dataclass(frozen=True)
class RejectionNote:
    """The objects that a PACS has rejected, and its reason."""

    reason: Rejection
    sop_uids: frozenset[str]


def read_rejection_note(arrival: IncomingInstance) -> RejectionNote | None:
    """Read a rejection note; None for any other object, such as a selection of key images."""
    if arrival.modality != "KO":
        return None
    from pipelines.regions.fields import items, reading, text

    instance = Instance(arrival.path, arrival.sop_uid, "", arrival.series_uid, arrival.modality)
    with suppress(InputError), reading(instance):
        note = instance.header()
        for title in items(note, "ConceptNameCodeSequence"):
            code = text(title, "CodeValue"), text(title, "CodingSchemeDesignator")
            if reason := _REASONS.get(code):
                holders = items(note, "ContentSequence") + items(note, *_EVIDENCE)
                uids = {
                    text(named, "ReferencedSOPInstanceUID")
                    for holder in holders
                    for named in items(holder, "ReferencedSOPSequence")
                }
                return RejectionNote(reason, frozenset(filter(is_usable_uid, uids)))
    return None
