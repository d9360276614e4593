"""The measurement report (PS3.16 TID 1500).

It holds no 3D coordinates and no by-reference relationships, so its content is also valid as
Comprehensive or Enhanced SR.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from pydicom import Dataset
from pydicom.sr.codedict import codes as standard

from node.results import wording
from node.results.author import Author
from node.results.context import ResultContext
from node.results.kinds import ResultKind
from node.results.objects.places import ImageLocation, places_of
from node.results.outlines import OutlinedStack
from pipelines.codes import PERCENT
from pipelines.dicom.writing import Reference
from pipelines.findings import Findings, Measurement, Probability, Region
from pipelines.regions import concepts
from pipelines.regions.writers import content
from pipelines.regions.writers.content import MODIFIER, Concept, ContentNode
from pipelines.regions.writers.frames import reference_to
from pipelines.regions.writers.report import measurement_report
from pipelines.wording import rounded_within

_PROCEDURES = {
    "CT": standard.LN.CTUnspecifiedBodyRegion,
    "MR": standard.LN.MRIUnspecifiedBodyRegion,
}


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
    """Build the report. `segmentations` has one for each of `outlined`, or none at all.

    A refusal has `advice`.
    """
    places = places_of(findings.regions, context.study, outlined, segmentations)
    groups: list[ContentNode] = []
    derived: list[ContentNode] = []
    for number, region in enumerate(findings.regions, 1):
        place = places.get(id(region))
        # PixelMed's validator wants a segment in every group beside one that has a segment.
        is_apart = segmentations and not (place and place.segment)
        (derived if is_apart else groups).append(_group(region, number, place))
    sections = [
        # First, because viewers print in order and there may be hundreds of groups.
        content.container(concepts.QUALITATIVE_EVALUATIONS, _statements(findings, context, advice)),
        content.container(concepts.IMAGING_MEASUREMENTS, [*_algorithm(findings, author), *groups]),
    ]
    if derived:
        sections.append(content.container(standard.DCM.DerivedImagingMeasurements, derived))
    evidence = [reference_to(frame) for each in outlined for frame in each.stack.frames]
    replaced = [
        Reference(earlier.series_uid, earlier.sop_class_uid, earlier.sop_uid)
        for earlier in context.replaces
        if earlier.kind == ResultKind.SR
    ]
    new = author.new(series_offset, "report" if advice is None else wording.REFUSAL)
    modality = str(author.source.header.get("Modality"))
    return measurement_report(
        # Its content depends on whether there is a SEG to refer to, so its UID must too.
        replace(new, sop_uid=author.uid("report", len(segmentations))),
        author.observer(),
        sections,
        list(dict.fromkeys(reference_to(place.frame) for place in places.values())),
        is_drawable=bool(groups and (segmentations or len(places) == len(groups))),
        procedure=_PROCEDURES.get(modality, standard.SCT.ImagingProcedure),
        more_evidence=[*evidence, *map(Reference.to, segmentations)],
        PredecessorDocumentsSequence=new.in_study(replaced),
    )


def _statements(
    findings: Findings, context: ResultContext, advice: str | None
) -> Iterator[ContentNode]:
    statements: list[tuple[Concept, str | None]] = [
        (standard.LN.Summary, findings.summary),
        # A refusal has nothing to dictate.
        (standard.DCM.Impression, findings.dictated if advice is None else None),
        (standard.DCM.Conclusion, findings.conclusion),
        (standard.DCM.Recommendation, advice),
        (concepts.EVIDENCE, findings.model.sentence if findings.model else None),
        *(
            (standard.DCM.Comment, note)
            for note in (*findings.notes, *wording.context_notes(context))
        ),
        (standard.DCM.Comment, wording.RESEARCH_NOTICE),
    ]
    return (content.text(name, words) for name, words in statements if words)


def _algorithm(findings: Findings, author: Author) -> Iterator[ContentNode]:
    """TID 4019."""
    yield content.text(standard.DCM.AlgorithmName, author.algorithm.name, MODIFIER)
    yield content.text(standard.DCM.AlgorithmVersion, author.algorithm.versions[0], MODIFIER)
    if model := findings.model:
        words = f"Model {model.name}, version {model.version}, provenance {model.provenance}"
        yield content.text(standard.DCM.AlgorithmParameters, words, MODIFIER)


def _group(region: Region, number: int, place: ImageLocation | None) -> ContentNode:
    """TID 1411 for a segment, otherwise TID 1501."""
    items = [content.code(standard.DCM.Finding, region.finding)]
    if place and place.segment:
        series_uid = place.frame.instance.series_uid
        items.append(content.image(standard.DCM.ReferencedSegment, place.segment))
        items.append(
            ContentNode(
                content.CONTAINS, "UIDREF", standard.DCM.SourceSeriesForSegmentation, series_uid
            )
        )
    if region.site or region.side:
        items.append(
            content.finding_site(region.site or standard.SCT.AnatomicalStructure, region.side)
        )
    uses = Counter(each.concept for each in region.measurements)
    items += (_measurement(each, uses[each.concept] > 1) for each in region.measurements)
    items += (item for each in region.probabilities for item in _probability(each))
    # After the values, since OHIF prints only a group's first five numbers.
    items += (item for each in region.measurements for item in _limits(each))
    if place:
        items.append(content.graphic(place.concept, place.path, reference_to(place.frame)))
    items += (content.code(each.concept, each.value) for each in region.evaluations)
    if region.description:
        items.append(content.text(concepts.DESCRIPTION, region.description))
    items += (content.text(standard.DCM.Comment, note) for note in wording.region_notes(region))
    template = "1411" if place and place.segment else "1501"
    return content.group(region.name(number), region.tracking_uid, items, template)


def _measurement(measurement: Measurement, shares_concept: bool) -> ContentNode:
    modifiers: list[tuple[Concept, Concept | None]] = [
        (concepts.METHOD, measurement.method),
        (standard.DCM.Derivation, measurement.derivation),
    ]
    children = [content.code(name, value, MODIFIER) for name, value in modifiers if value]
    children.append(
        content.text(standard.DCM.EquivalentMeaningOfConceptName, measurement.label, MODIFIER)
    )
    name = measurement.concept
    if shares_concept:  # OHIF prints a name without its modifiers, so two volumes would look alike
        name = replace(name, meaning=measurement.label)
    value, interval = measurement.value, measurement.interval
    value = rounded_within(value, interval)[0] if interval else value  # viewers print every digit
    return content.number(name, value, measurement.unit, *children)


def _limits(measurement: Measurement) -> Iterator[ContentNode]:
    if not measurement.interval:
        return
    _, *limits = rounded_within(measurement.value, measurement.interval)
    for name, limit in zip(concepts.MEASUREMENT_LIMITS, limits, strict=True):
        words = f"{measurement.label}: {name.meaning}"
        of = content.text(standard.DCM.EquivalentMeaningOfConceptName, words, MODIFIER)
        yield content.number(name, limit, measurement.unit, of)


def _probability(probability: Probability) -> Iterator[ContentNode]:
    """The limits are siblings: PixelMed's validator takes a child number for a derivation."""
    of = content.code(standard.DCM.Finding, probability.concept, MODIFIER)
    meaning = f"Probability of {probability.concept.meaning}"
    name: Concept = standard.DCM.Probability._replace(meaning=meaning)
    yield content.number(name, 100 * probability.value, PERCENT, of)
    if probability.interval:
        for name, limit in zip(concepts.INTERVAL_LIMITS, probability.interval, strict=True):
            yield content.number(name, 100 * limit, PERCENT, of)
