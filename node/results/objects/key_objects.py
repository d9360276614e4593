"""Key Object Selection documents (PS3.16 TID 2010)."""

from __future__ import annotations

from collections.abc import Mapping

from pydicom import Dataset
from pydicom.uid import KeyObjectSelectionDocumentStorage

from node.results.author import Author, Reference
from node.results.objects import documents
from pipelines.codes import Code
from pipelines.encoding import concepts, content


def key_object_selection(
    title: Code,
    words: str,
    objects: Mapping[Reference, bool],
    author: Author,
    *,
    series_offset: int,
    description: str,
) -> Dataset:
    """`objects` says of each whether it is an image."""
    items = documents.language_and_observer(author)
    items.append(content.text(content.CONTAINS, concepts.KEY_OBJECT_DESCRIPTION, words))
    items += (
        content.reference(None, target.item(), "IMAGE" if is_image else "COMPOSITE")
        for target, is_image in objects.items()
    )
    return author.dataset(
        documents.document(content.container(title, items, template="2010"), objects, author),
        sop_class_uid=KeyObjectSelectionDocumentStorage,
        modality="KO",
        series_offset=series_offset,
        description=description,
    )
