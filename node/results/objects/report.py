"""The measurement report (PS3.16 TID 1500).

It holds no 3D coordinates and no by-reference relationships, so its content is also valid as
Comprehensive or Enhanced SR.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from pydicom import Dataset
from pydicom.uid import Comprehensive3DSRStorage

from node.results import wording
from node.results.author import Author, Reference, frame_item
from node.results.context import ResultContext
from node.results.kinds import ResultKind
from node.results.objects import documents
from node.results.objects.places import ImageLocation, places_of
from node.results.outlines import OutlinedStack
from pipelines.codes import PERCENT, Code
from pipelines.encoding import concepts, content
from pipelines.encoding.content import CONTAINS, CONTEXT, MODIFIER
from pipelines.encoding.elements import Item
from pipelines.findings import Findings, Measurement, Probability, Region

_PROCEDURES = {"CT": concepts.CT_PROCEDURE, "MR": concepts.MR_PROCEDURE}


def report(
    findings: Findings,
    context: ResultContext,
    author: Author,
    series_offset: int,
    *,
    outlined: list[OutlinedStack],
    segmentations: list[Dataset],
    advice: str | None = None,
) -> Dataset:
    """`segmentations` has one for each of `outlined`, or none at all. A refusal has `advice`."""
    places = places_of(findings.regions, context.study, outlined, segmentations)
    frames = list(dict.fromkeys(place.frame for place in places.values()))
    evidence = [Reference.to(frame.instance) for frame in frames]
    evidence += [Reference.to(image) for each in outlined for image in each.stack.instances]
    evidence += map(Reference.to, segmentations)
    modality = str(author.source.header.get("Modality"))
    library = [content.reference(None, frame_item(frame)) for frame in frames]
    groups: list[Item] = []
    derived: list[Item] = []
    for number, region in enumerate(findings.regions, 1):
        place = places.get(id(region))
        # PixelMed's validator wants a segment in every group beside one that has a segment.
        is_apart = segmentations and not (place and place.segmentation)
        (derived if is_apart else groups).append(_group(region, number, place))
    # Under the usual title OHIF draws each group, and throws if there is none or one has no
    # coordinates. Under any other it prints the report as text. The list of titles is extensible.
    is_drawable = groups and (segmentations or len(places) == len(groups))
    root = content.container(
        concepts.MEASUREMENT_REPORT if is_drawable else concepts.ANALYSIS_REPORT,
        [
            *documents.language_and_observer(author),
            content.code(
                MODIFIER,
                concepts.PROCEDURE_REPORTED,
                _PROCEDURES.get(modality, concepts.IMAGING_PROCEDURE),
            ),
            # First, because viewers print in order and there may be hundreds of groups.
            content.container(
                concepts.QUALITATIVE_EVALUATIONS, _statements(findings, context, advice or "")
            ),
            content.container(
                concepts.IMAGING_MEASUREMENTS, [*_algorithm(findings, author), *groups]
            ),
            *([content.container(concepts.DERIVED_MEASUREMENTS, derived)] if derived else []),
            content.container(
                concepts.IMAGE_LIBRARY,
                [content.container(concepts.IMAGE_LIBRARY_GROUP, library)] if library else [],
            ),
        ],
        template="1500",
    )
    replaced = [
        Reference(earlier.series_uid, earlier.sop_class_uid, earlier.sop_uid)
        for earlier in context.replaces
        if earlier.kind == ResultKind.SR
    ]
    item: Item = documents.document(root, evidence, author) | {
        # Its content depends on whether there is a SEG to refer to, so its UID must too.
        "SOPInstanceUID": author.uid("report", len(segmentations)),
        "PreliminaryFlag": "PRELIMINARY",
        "CompletionFlag": "COMPLETE",
        "VerificationFlag": "UNVERIFIED",
        "PerformedProcedureCodeSequence": [],
        "PredecessorDocumentsSequence": documents.in_study(replaced, author.study_uid),
    }
    return author.dataset(
        item,
        sop_class_uid=Comprehensive3DSRStorage,
        modality="SR",
        series_offset=series_offset,
        description="report" if advice is None else wording.REFUSAL,
    )


def _statements(findings: Findings, context: ResultContext, advice: str) -> Iterator[Item]:
    statements = [
        (concepts.SUMMARY, findings.summary),
        (concepts.CONCLUSION, findings.conclusion),
        (concepts.RECOMMENDATION, advice),
        (concepts.EVIDENCE, findings.model and findings.model.sentence),
        *((concepts.COMMENT, note) for note in (*findings.notes, *wording.context_notes(context))),
        (concepts.COMMENT, wording.RESEARCH_NOTICE),
    ]
    return (content.text(CONTAINS, name, words) for name, words in statements if words)


def _algorithm(findings: Findings, author: Author) -> Iterator[Item]:
    """TID 4019."""
    yield content.text(MODIFIER, concepts.ALGORITHM_NAME, author.algorithm.name)
    yield content.text(MODIFIER, concepts.ALGORITHM_VERSION, author.algorithm.versions[0])
    if model := findings.model:
        words = f"Model {model.name}, version {model.version}, provenance {model.provenance}"
        yield content.text(MODIFIER, concepts.ALGORITHM_PARAMETERS, words)


def _group(region: Region, number: int, place: ImageLocation | None) -> Item:
    """TID 1411 for a segment, otherwise TID 1501."""
    items = [
        content.text(CONTEXT, concepts.TRACKING_ID, region.label.strip() or f"Region {number}"),
        content.uid(CONTEXT, concepts.TRACKING_UID, region.tracking_uid),
        content.code(CONTAINS, concepts.FINDING, region.finding),
    ]
    if place and place.segmentation:
        segment = place.segmentation.item() | {"ReferencedSegmentNumber": place.segment_number}
        items.append(content.reference(concepts.REFERENCED_SEGMENT, segment))
        items.append(content.uid(CONTAINS, concepts.SOURCE_SERIES, place.frame.instance.series_uid))
    if region.site or region.side:
        side = region.side and content.code(
            MODIFIER, concepts.LATERALITY, concepts.SIDES[region.side]
        )
        site = region.site or concepts.ANY_SITE
        items.append(content.code(MODIFIER, concepts.FINDING_SITE, site, [side] if side else []))
    uses = Counter(each.concept for each in region.measurements)
    items += (_measurement(each, uses[each.concept] > 1) for each in region.measurements)
    items += (item for each in region.probabilities for item in _probability(each))
    if place:
        items.append(content.polyline(place.concept, place.path, frame_item(place.frame)))
    items += (content.code(CONTAINS, each.concept, each.value) for each in region.evaluations)
    if region.description:
        items.append(content.text(CONTAINS, concepts.DESCRIPTION, region.description))
    items += (content.text(CONTAINS, concepts.COMMENT, n) for n in wording.region_notes(region))
    template = "1411" if place and place.segmentation else "1501"
    return content.container(concepts.MEASUREMENT_GROUP, items, template)


def _measurement(measurement: Measurement, shares_concept: bool) -> Item:
    modifiers = (
        (concepts.METHOD, measurement.method),
        (concepts.DERIVATION, measurement.derivation),
    )
    children = [content.code(MODIFIER, name, value) for name, value in modifiers if value]
    children.append(content.text(MODIFIER, concepts.EQUIVALENT_MEANING, measurement.label))
    # OHIF prints a number's name without its modifiers, so two volumes would look alike.
    name = (
        _worded(measurement.concept, measurement.label) if shares_concept else measurement.concept
    )
    return content.number(CONTAINS, name, measurement.value, measurement.unit, children)


def _worded(concept: Code, meaning: str) -> Code:
    return Code(concept.value, concept.scheme_designator, meaning, concept.scheme_version)


def _probability(probability: Probability) -> Iterator[Item]:
    """The limits are siblings: PixelMed's validator takes a child number for a derivation."""
    of = content.code(MODIFIER, concepts.FINDING, probability.concept)
    name = _worded(concepts.PROBABILITY, f"Probability of {probability.concept.meaning}")
    yield content.number(CONTAINS, name, 100 * probability.value, PERCENT, [of])
    if probability.interval:
        for name, limit in zip(concepts.INTERVAL_LIMITS, probability.interval, strict=True):
            yield content.number(CONTAINS, name, 100 * limit, PERCENT, [of])
