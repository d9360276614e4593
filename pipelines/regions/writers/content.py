"""A report's content items (PS3.3 C.17.3) as plain values, and their building with highdicom."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from highdicom import sr
from pydicom.sr.coding import Code as StandardCode

from pipelines.arrays import Floats
from pipelines.codes import Code
from pipelines.dicom.charsets import valid_text
from pipelines.dicom.writing import Reference
from pipelines.regions import concepts

Concept = Code | StandardCode
"""One of our codes, or one from pydicom's dictionary of the standard."""

CONTAINS = "CONTAINS"
MODIFIER = "HAS CONCEPT MOD"
CONTEXT = "HAS OBS CONTEXT"


class ContentNode(NamedTuple):
    """One content item and those under it. The functions below say what `value` holds."""

    relationship: str
    value_type: str
    name: Concept
    value: Any
    children: tuple[ContentNode, ...] = ()

    def walk(self) -> Iterator[ContentNode]:
        yield self
        for child in self.children:
            yield from child.walk()


def container(name: Concept, children: Iterable[ContentNode], template: str = "") -> ContentNode:
    """Make a heading over `children`, which may follow a template of PS3.16."""
    return ContentNode(CONTAINS, "CONTAINER", name, template, tuple(children))


def group(label: str, uid: str, items: Iterable[ContentNode], template: str = "") -> ContentNode:
    """Make a measurement group, which opens with its tracking identifier and UID."""
    tracking = ContentNode(CONTEXT, "UIDREF", concepts.TRACKING_UID, uid)
    children = (text(concepts.TRACKING_ID, label, CONTEXT), tracking, *items)
    return container(concepts.MEASUREMENT_GROUP, children, template)


def text(name: Concept, value: str, relationship: str = CONTAINS) -> ContentNode:
    """Make a TEXT item, which may not be blank."""
    return ContentNode(relationship, "TEXT", name, valid_text(value.strip() or "-", "UT"))


def code(name: Concept, value: Concept, relationship: str = CONTAINS) -> ContentNode:
    """Make a CODE item."""
    return ContentNode(relationship, "CODE", name, value)


def finding_site(site: Concept, side: str | None) -> ContentNode:
    """Make a Finding Site item, with its laterality if it has a side."""
    sides = (code(concepts.LATERALITY, concepts.SIDES[side], MODIFIER),) if side else ()
    return ContentNode(MODIFIER, "CODE", concepts.FINDING_SITE, site, sides)


def number(name: Concept, value: float, unit: Concept, *children: ContentNode) -> ContentNode:
    """Make a NUM item, or a text if the value is not finite."""
    if not math.isfinite(value):
        # The standard's way, a number without a value, breaks highdicom and PixelMed.
        return text(name, "Not measured")
    # Viewers print the decimal string, so it is short; programs get every digit from the float.
    shown = f"{round(value):.9g}" if abs(value) >= 1000 else f"{value:.4g}"
    return ContentNode(CONTAINS, "NUM", name, (float(value), shown, unit), children)


def image(name: Concept, target: Reference, relationship: str = CONTAINS) -> ContentNode:
    """Make an IMAGE item."""
    return ContentNode(relationship, "IMAGE", name, target)


def graphic(name: Concept, points: Floats, on: Reference, kind: str = "POLYLINE") -> ContentNode:
    """Make a SCOORD item of (column, row) points on an image."""
    selected = image(concepts.ANY_SOURCE, on, "SELECTED FROM")
    return ContentNode(CONTAINS, "SCOORD", name, (kind, points.astype("<f4")), (selected,))


def coded(concept: Concept) -> sr.CodedConcept:
    """Turn a code into highdicom's."""
    meaning = valid_text(concept.meaning)
    return sr.CodedConcept(
        concept.value, concept.scheme_designator, meaning, concept.scheme_version
    )


def built(node: ContentNode) -> sr.ContentItem:
    """Build a content item and those under it with highdicom."""
    name, value = coded(node.name), node.value
    item: sr.ContentItem
    match node.value_type:
        case "CONTAINER":
            item = sr.ContainerContentItem(name, False, value or None)
        case "TEXT":
            item = sr.TextContentItem(name, value)
        case "UIDREF":
            item = sr.UIDRefContentItem(name, value)
        case "CODE":
            item = sr.CodeContentItem(name, coded(value))
        case "NUM":
            item = sr.NumContentItem(name, value[0], coded(value[2]))
            item.MeasuredValueSequence[0].NumericValue = value[1]
        case "IMAGE":
            item = sr.ImageContentItem(name, *value[1:])
        case _:
            item = sr.ScoordContentItem(name, *value)
    item.RelationshipType = node.relationship
    if node.children:
        item.ContentSequence = sr.ContentSequence(list(map(built, node.children)))
    return item
