"""What the report and the key object selections share."""

from __future__ import annotations

from collections.abc import Iterable

from node.results.author import Author, Reference, by_series
from pipelines.encoding import concepts
from pipelines.encoding.content import CONTEXT, MODIFIER, code, text, uid
from pipelines.encoding.elements import Item
from pipelines.identity import PRODUCT


def language_and_observer(author: Author) -> list[Item]:
    """TID 1204 and TID 1002."""
    return [
        code(MODIFIER, concepts.LANGUAGE, concepts.ENGLISH),
        code(CONTEXT, concepts.OBSERVER_TYPE, concepts.DEVICE),
        uid(CONTEXT, concepts.DEVICE_UID, author.algorithm.device_uid),
        text(CONTEXT, concepts.DEVICE_NAME, author.title),
        text(CONTEXT, concepts.DEVICE_MANUFACTURER, PRODUCT),
        text(CONTEXT, concepts.DEVICE_MODEL, author.algorithm.name),
    ]


def in_study(references: Iterable[Reference], study_uid: str) -> Item | None:
    """A hierarchical reference (PS3.3 table C.17-3); None if there is nothing to refer to."""
    series = by_series(references, "ReferencedSOPSequence")
    return {"StudyInstanceUID": study_uid, "ReferencedSeriesSequence": series} if series else None


def document(root: Item, evidence: Iterable[Reference], author: Author) -> Item:
    return root | {
        "RelationshipType": None,
        "ReferencedPerformedProcedureStepSequence": [],
        "CurrentRequestedProcedureEvidenceSequence": in_study(evidence, author.study_uid),
    }
