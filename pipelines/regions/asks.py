"""Which analyses a study's own annotations ask for."""

from pipelines.imaging.study import Study
from pipelines.regions.labels import pipelines_named
from pipelines.regions.readers.annotations import read_annotations


def asked_pipelines(study: Study) -> frozenset[str]:
    """The installed pipelines named by a mark or outline labelled `coread <pipeline>`."""
    labels: list[str] = []
    for annotation in read_annotations(study).values():
        labels += annotation.texts
        labels += (outline.label for outline in annotation.outlines)
        labels += (drawing.label for drawing in annotation.drawings)
    return frozenset(name for label in labels for name in pipelines_named(label))
