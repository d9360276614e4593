"""What a study's annotations ask for: analyses, and images that have not arrived."""

from pipelines.imaging.study import Study
from pipelines.regions.annotation import ImageReference
from pipelines.regions.labels import DEFAULT_NAMES, LesionNames, pipelines_named
from pipelines.regions.pairing import paired
from pipelines.regions.readers.annotations import read_annotations


def asked_pipelines(study: Study) -> frozenset[str]:
    """The installed pipelines named by a mark or outline labelled `coread <pipeline>`."""
    labels: list[str] = []
    for annotation in read_annotations(study).values():
        labels += annotation.texts
        labels += (outline.label for outline in annotation.outlines)
        labels += (drawing.label for drawing in annotation.drawings)
    return frozenset(name for label in labels for name in pipelines_named(label))


def missing_images(
    study: Study, *, marks: bool, names: LesionNames = DEFAULT_NAMES
) -> tuple[ImageReference, ...]:
    """The images that lesion outlines lie on and that have not arrived.

    `marks` means that an analysis was asked for, so marks and unnamed outlines count too.
    Images that an annotation places in another study are left out.
    """
    wanted: set[ImageReference] = set()
    for annotation in read_annotations(study).values():
        for outline in annotation.outlines:
            if (
                pipelines_named(outline.label)
                or names.is_lesion(outline.label, outline.meaning)
                or (marks and names.is_unnamed(outline.label, outline.meaning))
            ):
                own = paired(outline, study).lies_on
                wanted.update(outline.images if own is None else own)
        if marks:
            wanted.update(drawing.image for drawing in annotation.drawings if drawing.image)
    arrived = {instance.sop_uid for instance in study.instances}
    return tuple(sorted(image for image in wanted if image.sop_uid not in arrived))
