"""Findings, or a refusal, as the DICOM objects that go back to the PACS."""

from __future__ import annotations

from collections.abc import Collection
from itertools import count

from highdicom import SOPClass
from pydicom import Dataset
from pydicom.sr.codedict import codes as standard
from pydicom.uid import SegmentationStorage

from node.results import wording
from node.results.author import Author
from node.results.context import ResultContext, ResultObject
from node.results.drawing import pages
from node.results.kinds import DEFAULT_KINDS, ResultKind
from node.results.objects.key_image import key_images
from node.results.objects.key_objects import key_object_selection
from node.results.objects.outlines import as_presentation_state, as_segmentation
from node.results.objects.parametric_map import parametric_map
from node.results.objects.report import report
from node.results.outlines import outlined_stacks
from pipelines.findings import Findings
from pipelines.imaging.study import Frame
from pipelines.regions.writers.frames import reference_to

__all__ = ["ResultObject", "encode_findings", "encode_refusal", "warm"]

# The key image comes first in the viewer's list, since every viewer can show it.
_KEY_IMAGE_SERIES, _REPORT_SERIES, _KEY_OBJECTS_SERIES, _FIRST_STACK_SERIES = range(4)


def encode_findings(
    findings: Findings, context: ResultContext, kinds: Collection[ResultKind] = DEFAULT_KINDS
) -> list[ResultObject]:
    """Build those of `kinds` that the findings have content for, each after those it refers to.

    The same arguments give the same bytes. The report refers to the SEG only if both are asked for.
    """
    return _encode(findings, context, kinds, advice=None)


def encode_refusal(
    reason: str, advice: str, context: ResultContext, kinds: Collection[ResultKind] = DEFAULT_KINDS
) -> list[ResultObject]:
    """Build a short report and key image that say why there is no analysis and what to do."""
    findings = Findings(summary=f"{wording.REFUSAL}. {reason}")
    return _encode(findings, context, kinds, advice=advice)


def warm() -> None:
    """Load fonts and highdicom's tables of the standard, so that a first job is not slow."""
    pages.warm()
    SOPClass("1.2", "1.2", 1, "1.2", SegmentationStorage, 1, "SEG")


def _encode(
    findings: Findings, context: ResultContext, kinds: Collection[ResultKind], advice: str | None
) -> list[ResultObject]:
    author = Author.of(findings, context)
    outlined = outlined_stacks(findings.regions, context.study)
    # Every series has its place whether or not it is asked for, so its UID depends on no other.
    offsets = count(_FIRST_STACK_SERIES)
    seg_offsets, state_offsets, map_offsets = (
        [next(offsets) for _ in series] for series in (outlined, outlined, findings.maps)
    )
    results: list[ResultObject] = []
    images: list[Dataset] = []

    if ResultKind.KEY_IMAGE in kinds:  # before a large SEG takes its memory
        images = key_images(findings, context, author, _KEY_IMAGE_SERIES, advice=advice)
    if ResultKind.SEG in kinds:
        results += (
            ResultObject(ResultKind.SEG, as_segmentation(each, author, offset))
            for each, offset in zip(outlined, seg_offsets, strict=True)
        )
    if ResultKind.SR in kinds:
        dataset = report(
            findings,
            context,
            author,
            _REPORT_SERIES,
            outlined=outlined,
            segmentations=[result.dataset for result in results],
            advice=advice,
        )
        results.append(ResultObject(ResultKind.SR, dataset))
    results += (ResultObject(ResultKind.KEY_IMAGE, image) for image in images)
    if ResultKind.PRESENTATION_STATE in kinds:
        results += (
            ResultObject(ResultKind.PRESENTATION_STATE, as_presentation_state(each, author, offset))
            for each, offset in zip(outlined, state_offsets, strict=True)
            if not all(outline.mask.is_empty for outline in each.outlines)
        )
    if ResultKind.PARAMETRIC_MAP in kinds:
        results += (
            ResultObject(ResultKind.PARAMETRIC_MAP, parametric_map(found, author, offset))
            for found, offset in zip(findings.maps, map_offsets, strict=True)
        )
    flagged = [region.image for region in findings.regions if region.flagged and region.image]
    if ResultKind.KEY_OBJECTS in kinds and flagged:
        dataset = key_object_selection(
            author.new(_KEY_OBJECTS_SERIES, "flagged images"),
            author,
            standard.DCM.OfInterest,
            " ".join([findings.summary, *wording.context_notes(context), wording.RESEARCH_NOTICE]),
            {reference_to(Frame(image)): True for image in flagged},
        )
        results.append(ResultObject(ResultKind.KEY_OBJECTS, dataset))
    return results
