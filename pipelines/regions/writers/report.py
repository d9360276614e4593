"""The one root of coread's measurement reports (PS3.16 TID 1500).

highdicom's `MeasurementReport` refuses a report without groups and has no place for statements
about the whole study, so the root is put together from its content items.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from highdicom import sr
from pydicom import Dataset
from pydicom.sr.codedict import codes as standard

from pipelines.dicom.writing import BLANK_IDENTITY, NewObject, Reference, stand_in
from pipelines.identity import PRODUCT
from pipelines.regions import concepts
from pipelines.regions.writers import content
from pipelines.regions.writers.content import Concept, ContentNode, built, coded
from pipelines.regions.writers.long_report import packed

MAX_BUILT_ITEMS = 400
"""A section with more items is left to `long_report`."""


def language_and_observer(uid: str, name: str, model: str) -> list[sr.ContentItem]:
    """Say that a document is in English and that a device wrote it (TID 1204 and TID 1002)."""
    device = sr.DeviceObserverIdentifyingAttributes(uid, name, PRODUCT, model)
    language = sr.LanguageOfContentItemAndDescendants(coded(concepts.ENGLISH))
    return [*language, *sr.ObserverContext(coded(standard.DCM.Device), device)]


def measurement_report(
    new: NewObject,
    observer: Sequence[sr.ContentItem],
    sections: Iterable[ContentNode],
    images: Sequence[Reference],
    *,
    is_drawable: bool,
    procedure: Concept = standard.SCT.ImagingProcedure,
    more_evidence: Iterable[Reference] = (),
    sr_class: type[sr.ComprehensiveSR | sr.Comprehensive3DSR] = sr.Comprehensive3DSR,
    **attributes: Any,
) -> Dataset:
    """Build a report of `sections`, followed by a library of the `images` that they point to.

    It `is_drawable` if it has groups and each has coordinates. Under the usual title OHIF throws
    on any other report; under ours it prints it as text. The list of titles is extensible.
    """
    entries = [content.image(concepts.ANY_SOURCE, each) for each in images]
    library = [content.container(standard.DCM.ImageLibraryGroup, entries)] if entries else []
    nodes = [
        content.code(standard.DCM.ProcedureReported, procedure, content.MODIFIER),
        *sections,
        content.container(standard.DCM.ImageLibrary, library),
    ]
    short = {i: node for i, node in enumerate(nodes) if len(list(node.walk())) <= MAX_BUILT_ITEMS}
    items: dict[int, Dataset] = {i: built(node) for i, node in short.items()}
    title = concepts.MEASUREMENT_REPORT if is_drawable else concepts.ANALYSIS_REPORT
    root = sr.ContainerContentItem(coded(title), False, "1500")
    # The content is added afterwards, since highdicom would make a deep copy of it.
    root.add_new("ContentSequence", "SQ", [])
    dataset = sr_class([stand_in(**BLANK_IDENTITY)], root, is_complete=True, **new.arguments())
    dataset.add_new("ContentSequence", "SQ", [*observer, *items.values()])

    long = {i: node for i, node in enumerate(nodes) if i not in short}
    character_set = new.complete(
        dataset,
        "".join({word for node in long.values() for word in _words(node)}),
        CurrentRequestedProcedureEvidenceSequence=new.in_study([*images, *more_evidence]),
        **attributes,
    )
    items |= {i: packed(node, character_set) for i, node in long.items()}
    dataset.add_new("ContentSequence", "SQ", [*observer, *map(items.get, sorted(items))])
    return dataset


def _words(section: ContentNode) -> Iterable[str]:
    for node in section.walk():
        value = node.value[2] if node.value_type == "NUM" else node.value
        yield node.name.meaning
        yield value if isinstance(value, str) else getattr(value, "meaning", "")
