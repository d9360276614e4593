"""A result as an HL7 v2.5.1 ORU^R01 (chapters 2 and 7)."""

import hashlib
import re
import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime

from node.config.deliver import Hl7Header
from node.messages.content import (
    STUDY_UID,
    Filing,
    Issuer,
    Observation,
    ObservationGroup,
    ReportUpdate,
    ResultContent,
)
from pipelines.codes import private_code
from pipelines.findings import Code
from pipelines.identity import PRODUCT
from pipelines.regions import concepts

_SUMMARY = Code("55112-7", "LN", "Summary")
_IMPRESSION = Code("121073", "DCM", "Impression")
_CONCLUSION = Code("121077", "DCM", "Conclusion")
_COMMENT = Code("121106", "DCM", "Comment")
_FINDING = Code("121071", "DCM", "Finding")
_ALGORITHM = Code("111001", "DCM", "Algorithm Name")

# Control characters include those that end a segment and a frame.
_ESCAPES = {code: f"\\X{code:02X}\\" for code in (*range(0x20), 0x7F)} | {
    ord(delimiter): f"\\{letter}\\" for delimiter, letter in zip("|^~\\&", "FSRET", strict=True)
}
_NAME_OF_UNKNOWN_TYPE = "^^^^^^U"
_LONGEST_LINE = 199
"""TX may be longer, but some parsers hold every OBX-5 to the limit of ST."""


@dataclass(frozen=True)
class _Obx:
    """An OBX segment's fields, escaped already."""

    concept: Code
    type: str
    value: str
    alternate: Code | None = None
    unit: str = ""
    method: str = ""
    note: str = ""
    status: str = ""


_Rows = dict[tuple[Code, str], _Obx]
"""By code and sub-id, which is how a receiver finds the observation to correct."""


def encode_hl7(update: ReportUpdate, header: Hl7Header) -> bytes:
    """Write the message, in UTF-8."""
    content = update.latest
    status = "X" if update.new is None else "C" if update.outdated else "P"
    segments = [_msh(update, header), _pid(content.filing), _obr(update, status)]
    if update.outdated:
        segments.append(_segment("NTE", {1: "1", 3: _paragraphs(update.notice)}))
    for number, ((concept, sub_id), row) in enumerate(_changes(update).items(), 1):
        name = _coded(concept) + (f"^{_coded(row.alternate)}" if row.alternate else "")
        fields = {1: str(number), 2: row.type, 3: name, 4: sub_id, 5: row.value, 6: row.unit}
        segments.append(_segment("OBX", fields | {11: row.status, 17: row.method}))
        if row.note:
            segments.append(_segment("NTE", {1: "1", 3: _paragraphs(row.note)}))
    return "".join(f"{segment}\r" for segment in segments).encode(errors="replace")


def _msh(update: ReportUpdate, header: Hl7Header) -> str:
    parties = (
        header.sending_application,
        header.sending_facility,
        header.receiving_application,
        header.receiving_facility,
    )
    fields = dict(enumerate(("^".join(map(_text, one.split("^"))) for one in parties), 3))
    fields |= {2: "^~\\&", 7: _time(update.created), 9: "ORU^R01^ORU_R01"}
    fields |= {10: _digest(update.uid, 20), 11: "P", 12: "2.5.1", 18: "UNICODE UTF-8"}
    # The separator itself is MSH-1.
    return _segment("MSH", {number - 1: value for number, value in fields.items()})


def _pid(filing: Filing) -> str:
    # DICOM has the prefix before the suffix, and HL7 the reverse.
    written = next((group for group in filing.name.split("=") if group.strip("^ ")), "")
    family, given, middle, prefix, suffix = [*map(_text, written.split("^")), *[""] * 4][:5]
    name = "^".join((family, given, middle, suffix, prefix)).rstrip("^")
    fields = {
        1: "1",
        3: f"{_text(filing.patient_id)}^^^{_authority(filing.issuer)}".rstrip("^"),
        5: name or _NAME_OF_UNKNOWN_TYPE,
        7: f"{filing.birth_date:%Y%m%d}" if filing.birth_date else "",
        8: filing.sex if filing.sex in ("F", "M", "O") else "",
    }
    return _segment("PID", fields)


def _obr(update: ReportUpdate, status: str) -> str:
    content, filing = update.latest, update.latest.filing
    fields = {
        1: "1",
        # Our own, since under the accession number it could overwrite the radiologist's report.
        3: f"{_digest(update.report_uid, 14)}^{PRODUCT.upper()}",
        4: _coded(content.analysis),
        7: _time(filing.started) if filing.started else "",
        18: _text(filing.accession_number),
        22: _time(update.created),
        24: "RAD",
        25: status,
    }
    return _segment("OBR", fields)


def _changes(update: ReportUpdate) -> _Rows:
    """Give each observation its status from table 0085: new, corrected, deleted or wrong."""
    every = (*update.history, *update.outdated, update.latest)
    uids = dict.fromkeys(group.tracking_uid for content in every for group in content.groups)
    numbers = {uid: number for number, uid in enumerate(uids, 1)}
    old: _Rows = {}
    for content in update.outdated:
        old |= _rows(content, numbers)
    if update.new is None:
        return {key: replace(row, status="W") for key, row in old.items()}
    new = _rows(update.new, numbers)
    changes = {key: replace(row, status="C" if key in old else "P") for key, row in new.items()}
    # Without its value, so that a receiver that ignores the status cannot show it as current.
    gone = {key: row for key, row in old.items() if key not in new}
    return changes | {key: replace(row, value="", note="", status="D") for key, row in gone.items()}


def _rows(content: ResultContent, numbers: Mapping[str, int]) -> _Rows:
    texts = (
        (_IMPRESSION, content.report_text),
        (_SUMMARY, content.summary),
        (_CONCLUSION, content.conclusion),
        (concepts.EVIDENCE, content.evidence),
        (_COMMENT, "\n".join(content.notes)),
    )
    whole = [
        *(_Obx(concept, "TX", _lines(words)) for concept, words in texts if words),
        _Obx(STUDY_UID, "ST", _text(content.filing.study_uid)),
        _Obx(_ALGORITHM, "ST", _text(content.algorithm)),
    ]
    rows = {(row.concept, ""): row for row in whole}
    uses: Counter[tuple[Code, int]] = Counter()
    for group in content.groups:
        number = numbers[group.tracking_uid]
        for row in _group(group):
            uses[row.concept, number] += 1
            use = uses[row.concept, number]
            rows[row.concept, f"{number}.{use}" if use > 1 else str(number)] = row
    return rows


def _group(group: ObservationGroup) -> Iterator[_Obx]:
    yield _Obx(concepts.TRACKING_ID, "ST", _text(group.label))
    yield _Obx(concepts.TRACKING_UID, "ST", _text(group.tracking_uid))
    codes = (
        (_FINDING, group.finding),
        (concepts.FINDING_SITE, group.site),
        (concepts.LATERALITY, group.side),
    )
    yield from (_Obx(concept, "CE", _coded(value)) for concept, value in codes if value)
    yield from map(_observation, group.observations)
    if group.notes:
        yield _Obx(_COMMENT, "TX", _lines("\n".join(group.notes)))


def _observation(found: Observation) -> _Obx:
    return _Obx(
        found.concept,
        "CE" if found.answer else "NM",
        _coded(found.answer) if found.answer else f"{found.number:f}",
        alternate=private_code(found.key, found.label),
        unit=_coded(found.unit) if found.unit else "",
        method="~".join(map(_coded, found.methods)),
        note=found.note,
    )


def _segment(name: str, fields: Mapping[int, str]) -> str:
    values = (fields.get(number, "") for number in range(1, max(fields) + 1))
    return "|".join((name, *values)).rstrip("|")


def _text(words: str) -> str:
    # Two quotes alone would tell the receiver to delete the value that it has.
    return "\\X2222\\" if words == '""' else words.translate(_ESCAPES)


def _lines(words: str) -> str:
    """TX has a repetition for each line. A long one is broken between sentences if it can be."""
    lines: list[str] = []
    for line in words.splitlines():
        parts = re.split(r"(?<=\.) (?=[A-Z])", line) if len(line) > _LONGEST_LINE else [line]
        lines += (piece for part in parts for piece in textwrap.wrap(part, _LONGEST_LINE))
    return "~".join(map(_text, lines))


def _paragraphs(words: str) -> str:
    return "\\.br\\".join(map(_text, words.splitlines()))


def _coded(code: Code) -> str:
    return "^".join(map(_text, (code.value, code.meaning, code.scheme_designator)))


def _authority(issuer: Issuer) -> str:
    universal = (issuer.universal_id, issuer.universal_id_type)
    return "&".join(map(_text, (issuer.name, *(universal if all(universal) else ()))))


def _time(moment: datetime) -> str:
    return f"{moment:%Y%m%d%H%M%S%z}"


def _digest(uid: str, length: int) -> str:
    """A UID is too long for HL7's fields."""
    return hashlib.sha256(uid.encode()).hexdigest()[:length].upper()
