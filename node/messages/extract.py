"""Takes from a job's findings what its messages will say."""

import math
from collections.abc import Iterator
from datetime import tzinfo
from decimal import Decimal

from pydicom import Dataset

from node.messages.content import Filing, Issuer, Observation, ObservationGroup, ResultContent
from node.results import wording
from node.results.author import Author
from node.results.context import ResultContext
from pipelines.codes import PERCENT, private_code
from pipelines.findings import Code, Findings, Region
from pipelines.imaging.study import Study
from pipelines.regions.concepts import SIDES

_PROBABILITY = Code("122157", "DCM", "Probability")


def content_of(findings: Findings, context: ResultContext) -> ResultContent:
    """Gather a result's content. Of a survey by photographs, only the flagged regions are kept."""
    author, study = Author.of(findings, context), context.study
    is_survey = not study.stacks or any(each.flagged or each.image for each in findings.regions)
    groups = tuple(
        _group(region, number)
        for number, region in enumerate(findings.regions, 1)
        if region.flagged or not is_survey
    )
    phantom = [wording.PHANTOM_NOTICE] if study.is_phantom else []
    return ResultContent(
        uid=author.uid("content"),
        filing=_filing(study, author.source.header, author.source.time_zone),
        analysis=private_code(context.pipeline_name, f"{wording.PREFIX} {context.pipeline_title}"),
        algorithm=f"{author.algorithm.name} {', '.join(author.algorithm.versions)}",
        device_uid=author.algorithm.device_uid,
        created=context.created.astimezone().replace(microsecond=0),
        summary=findings.summary,
        report_text=findings.dictated,
        conclusion=findings.conclusion,
        evidence=findings.model.sentence if findings.model else None,
        notes=(*findings.notes, *phantom, wording.RESEARCH_NOTICE),
        groups=groups,
    )


def _filing(study: Study, header: Dataset, zone: tzinfo | None) -> Filing:
    patient = study.patient
    return Filing(
        patient_id=patient.id,
        issuer=_issuer(header, "IssuerOfPatientIDQualifiersSequence", patient.issuer),
        name=patient.name,
        birth_date=patient.birth_date,
        sex=patient.sex,
        accession_number=study.accession_number,
        accession_issuer=_issuer(header, "IssuerOfAccessionNumberSequence"),
        study_uid=study.uid,
        started=study.started.replace(tzinfo=zone) if study.started else None,
    )


def _issuer(header: Dataset, sequence: str, name: str = "") -> Issuer:
    item = next((one for one in header.get(sequence) or () if isinstance(one, Dataset)), Dataset())
    return Issuer(
        name=name or str(item.get("LocalNamespaceEntityID") or ""),
        universal_id=str(item.get("UniversalEntityID") or ""),
        universal_id_type=str(item.get("UniversalEntityIDType") or ""),
    )


def _group(region: Region, number: int) -> ObservationGroup:
    return ObservationGroup(
        label=region.name(number),
        tracking_uid=region.tracking_uid,
        finding=region.finding,
        site=region.site,
        side=SIDES[region.side] if region.side else None,
        observations=tuple(_observations(region)),
        notes=tuple(filter(None, (region.description, *wording.region_notes(region)))),
    )


def _observations(region: Region) -> Iterator[Observation]:
    for measured in region.measurements:
        if math.isfinite(measured.value):
            # As the key image has it, since a template pastes it as it comes.
            printed = wording.measurement_number(measured)
            is_tiny = printed.startswith("<")
            yield Observation(
                concept=measured.concept,
                key=measured.key,
                label=measured.label,
                number=Decimal(0 if is_tiny else printed),
                unit=measured.unit,
                methods=tuple(filter(None, (measured.method, measured.derivation))),
                note=wording.measurement_text(measured) if measured.interval or is_tiny else "",
            )
    for chance in region.probabilities:
        if math.isfinite(chance.value):
            yield Observation(
                concept=_PROBABILITY,
                key=chance.key,
                label=f"Probability of {chance.concept.meaning}",
                number=_percent(chance.value),
                unit=PERCENT,
                note=wording.probability_text(chance) if chance.interval else "",
            )
    for judged in region.evaluations:
        yield Observation(
            concept=judged.concept,
            key=judged.key,
            label=judged.concept.meaning,
            answer=judged.value,
        )


def _percent(share: float) -> Decimal:
    """Whole, except near 0 and 100, which would read as certainty."""
    decimals = 0 if 0.01 <= share <= 0.99 else 2
    return Decimal(f"{min(max(100 * share, 0.01), 99.99):.{decimals}f}")
