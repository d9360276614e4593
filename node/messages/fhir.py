"""A result as a FHIR R4 transaction, shaped by HL7's guide DICOM SR to FHIR Resource Mapping.

Each result has its own resources. R4's `amended` and `corrected` follow a final report, so a
replacement is preliminary again, and what it replaces becomes `entered-in-error`.
"""

import json
import uuid
from collections.abc import Iterator, Mapping
from datetime import datetime, time
from typing import Any
from urllib.parse import urlencode

from node.messages.content import (
    STUDY_UID,
    Issuer,
    Observation,
    ObservationGroup,
    ReportUpdate,
    ResultContent,
)
from pipelines.codes import private_code
from pipelines.findings import Code
from pipelines.identity import derived_uid, result_uid
from pipelines.regions import concepts

_Json = dict[str, Any]

_UID_SYSTEM = "urn:dicom:uid"
_SYSTEMS = {
    "DCM": "http://dicom.nema.org/resources/ontology/DCM",
    "SCT": "http://snomed.info/sct",
    "LN": "http://loinc.org",
    "UCUM": "http://unitsofmeasure.org",
    "UMLS": "http://www.nlm.nih.gov/research/umls",
    "HL70074": "http://terminology.hl7.org/CodeSystem/v2-0074",
    "HL70203": "http://terminology.hl7.org/CodeSystem/v2-0203",
}
_RADIOLOGY = Code("RAD", "HL70074", "Radiology")
_ACCESSION = Code("ACSN", "HL70203", "Accession ID")
_URI_PREFIXES = {"ISO": "urn:oid:", "UUID": "urn:uuid:", "URI": ""}


def encode_fhir(update: ReportUpdate, patient_systems: Mapping[str, str]) -> bytes:
    """Write the transaction. `patient_systems` gives the identifier system of each issuer."""
    why = "Replaced by a newer result." if update.new else update.notice
    writers = [_Resources(old, patient_systems, withdrawn=why) for old in update.outdated]
    if update.new:
        notice = update.notice if update.outdated else ""
        writers.append(_Resources(update.new, patient_systems, notice=notice))
    bundle = {
        "resourceType": "Bundle",
        "identifier": _identifier(update.uid),
        "type": "transaction",
        "timestamp": update.created.isoformat(timespec="seconds"),
        "entry": [entry for writer in writers for entry in writer.entries()],
    }
    return json.dumps(_without_blanks(bundle), indent=1).encode()


class _Resources:
    """The report and observations of one result."""

    def __init__(
        self,
        content: ResultContent,
        patient_systems: Mapping[str, str],
        *,
        withdrawn: str = "",
        notice: str = "",
    ) -> None:
        self._content, self._withdrawn, self._notice = content, withdrawn, notice
        filing = content.filing
        patient = _issued(filing.patient_id, filing.issuer, patient_systems.get(filing.issuer.name))
        order = _issued(filing.accession_number, filing.accession_issuer)
        orders = [_by_identifier("ServiceRequest", order | {"type": _concept(_ACCESSION)})]
        self._study = _by_identifier("ImagingStudy", _identifier(filing.study_uid, STUDY_UID))
        self._shared = {
            "basedOn": orders if filing.accession_number else None,
            "status": "entered-in-error" if withdrawn else "preliminary",
            "subject": _by_identifier("Patient", patient),
            "effectiveDateTime": _date_time(filing.started) if filing.started else None,
            "issued": content.created.isoformat(),
        }

    def entries(self) -> Iterator[_Json]:
        content, groups = self._content, []
        for number, group in enumerate(content.groups):
            members = [
                self._observation((number, place), group, _value(found), found.note)
                for place, found in enumerate(group.observations)
            ]
            yield from members
            fields = {
                "code": _concept(concepts.MEASUREMENT_GROUP),
                "valueCodeableConcept": _concept(group.finding),
                "hasMember": [{"reference": member["fullUrl"]} for member in members],
            }
            groups.append(self._observation((number,), group, fields, *group.notes))
        yield from groups
        summary = content.summary if content.summary != content.report_text else ""
        lines = (content.report_text, summary, content.evidence, self._notice, *content.notes)
        report = {
            "category": [_concept(_RADIOLOGY)],
            "code": _concept(content.analysis),
            "result": [{"reference": group["fullUrl"]} for group in groups],
            "imagingStudy": [self._study],
            "conclusion": self._withdrawn or "\n".join(filter(None, lines)),
        }
        if content.conclusion and not self._withdrawn:
            report["conclusionCode"] = [{"text": content.conclusion}]
        yield self._entry("DiagnosticReport", content.uid, report)

    def _observation(
        self, place: tuple[int, ...], group: ObservationGroup, fields: _Json, *notes: str
    ) -> _Json:
        content = self._content
        lesion = _identifier(group.tracking_uid, concepts.TRACKING_UID)
        where = [code.meaning for code in (group.site, group.side) if code]
        shared = {
            "partOf": [self._study],
            "focus": [_by_identifier("BodyStructure", lesion, group.label)],
            "bodySite": {"coding": [group.site and _coding(group.site)], "text": ", ".join(where)},
            "device": _by_identifier("Device", _identifier(content.device_uid), content.algorithm),
            # An observation is often shown without its report, so each has the research notice.
            "note": [{"text": note} for note in (self._withdrawn, *notes, content.notes[-1])],
        }
        return self._entry("Observation", result_uid(content.uid, *place), fields | shared)

    def _entry(self, kind: str, uid: str, fields: _Json) -> _Json:
        """A conditional update, which creates the resource once however often it is sent."""
        identifier = _identifier(uid)
        search = urlencode({"identifier": f"{_UID_SYSTEM}|{identifier['value']}"}, safe=":")
        return {
            "fullUrl": uuid.uuid5(uuid.NAMESPACE_OID, uid).urn,
            "resource": {"resourceType": kind, "identifier": [identifier]} | self._shared | fields,
            "request": {"method": "PUT", "url": f"{kind}?{search}"},
        }


def _value(found: Observation) -> _Json:
    codings = [_coding(found.concept), _coding(private_code(found.key, found.label))]
    fields: _Json = {"code": {"coding": codings, "text": found.label}}
    if found.methods:
        # Codings of one concept must mean the same, so a derivation shows only in the text.
        words = ", ".join(method.meaning for method in found.methods)
        fields["method"] = _concept(found.methods[0]) | {"text": words}
    if found.answer:
        fields["valueCodeableConcept"] = _concept(found.answer)
    if found.number is not None and found.unit:
        is_whole = found.number == int(found.number)
        fields["valueQuantity"] = {
            "value": int(found.number) if is_whole else float(found.number),
            "unit": found.unit.meaning,
            "system": _system(found.unit),
            "code": found.unit.value,
        }
    return fields


def _system(code: Code) -> str:
    """A private scheme goes by the UID that the SR declares for it."""
    scheme = code.scheme_designator
    return _SYSTEMS.get(scheme) or f"urn:oid:{derived_uid('coding scheme', scheme)}"


def _coding(code: Code) -> _Json:
    return {"system": _system(code), "code": code.value, "display": code.meaning}


def _concept(code: Code) -> _Json:
    return {"coding": [_coding(code)]}


def _identifier(uid: str, kind: Code | None = None) -> _Json:
    return {"type": kind and _concept(kind), "system": _UID_SYSTEM, "value": f"urn:oid:{uid}"}


def _issued(value: str, issuer: Issuer, system: str | None = None) -> _Json:
    """An identifier. A system is never guessed, since the wrong one names another patient."""
    prefix = _URI_PREFIXES.get(issuer.universal_id_type)
    if not system and issuer.universal_id and prefix is not None:
        system = prefix + issuer.universal_id
    return {"system": system, "value": value, "assigner": {"display": issuer.name}}


def _by_identifier(kind: str, identifier: _Json, display: str = "") -> _Json:
    """A logical reference, which needs no resource on the server and creates none."""
    return {"type": kind, "identifier": identifier, "display": display}


def _date_time(moment: datetime) -> str:
    """FHIR has no time without a zone, so one that the study does not give is left out."""
    known = moment.tzinfo and moment.time() != time.min
    return moment.isoformat(timespec="seconds") if known else moment.date().isoformat()


def _without_blanks(value: Any) -> Any:
    """FHIR's JSON allows no null and nothing empty, nor control characters in a string."""
    blank: tuple[object, ...] = (None, "", [], {})
    if isinstance(value, dict):
        items = ((key, _without_blanks(inner)) for key, inner in value.items())
        return {key: inner for key, inner in items if inner not in blank}
    if isinstance(value, list):
        return [inner for inner in map(_without_blanks, value) if inner not in blank]
    if isinstance(value, str):
        return "".join(one if one >= " " or one in "\t\r\n" else " " for one in value).strip()
    return value
