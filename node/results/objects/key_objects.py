"""Key Object Selection documents (PS3.16 TID 2010)."""

from __future__ import annotations

from collections.abc import Mapping

from highdicom import ko
from pydicom import Dataset

from node.results.author import Author
from pipelines.dicom.writing import BLANK_IDENTITY, NewObject, Reference, stand_in
from pipelines.regions.writers.content import Concept, coded


def key_object_selection(
    new: NewObject, author: Author, title: Concept, words: str, objects: Mapping[Reference, bool]
) -> Dataset:
    """Build a selection of `objects`, which says of each whether it is an image."""
    targets = [
        stand_in(target, Rows=1, Columns=1) if is_image else stand_in(target)
        for target, is_image in objects.items()
    ]
    selection = ko.KeyObjectSelection(coded(title), targets, description=words.strip() or "-")
    evidence = [stand_in(**BLANK_IDENTITY), *targets]
    dataset = ko.KeyObjectSelectionDocument(evidence, selection, **new.arguments())
    description, *references = dataset.ContentSequence
    for item in references:
        del item.ConceptNameCodeSequence  # highdicom names them, which the template forbids
    new.complete(
        dataset,
        ContentSequence=[*author.observer(), description, *references],
        CurrentRequestedProcedureEvidenceSequence=new.in_study(objects),
    )
    return dataset
