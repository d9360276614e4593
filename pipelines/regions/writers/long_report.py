"""The repeated groups of a long report, encoded directly as Explicit VR Little Endian (PS3.5 7.1).

This is the one writer of our own. A skin capture has hundreds of lesions with up to 40 items each,
and highdicom takes over a millisecond to build, copy and write an item. A test holds the two equal.
"""

from __future__ import annotations

import struct
from functools import cache
from io import BytesIO

from pydicom import Dataset
from pydicom.datadict import dictionary_VR
from pydicom.filereader import read_dataset
from pydicom.tag import Tag
from pydicom.valuerep import EXPLICIT_VR_LENGTH_32

from pipelines.dicom.charsets import CharacterSet
from pipelines.regions.writers.content import Concept, ContentNode, coded


def packed(section: ContentNode, character_set: CharacterSet) -> Dataset:
    """Encode a section as `content.built` would. pydicom writes the bytes back unchanged."""

    @cache
    def code_item(code: Concept, meaning: str) -> bytes:
        texts = {each.keyword: character_set.fit(each.value, each.VR) for each in coded(code)}
        return _item(**{keyword: character_set.encode(text) for keyword, text in texts.items()})

    def value_of(node: ContentNode) -> dict[str, bytes | str | None]:
        value = node.value
        match node.value_type:
            case "CONTAINER":
                template = value and _item(MappingResource="DCMR", TemplateIdentifier=value)
                return {"ContinuityOfContent": "SEPARATE", "ContentTemplateSequence": template}
            case "TEXT":
                return {"TextValue": character_set.encode(value)}
            case "UIDREF":
                return {"UID": value}
            case "CODE":
                return {"ConceptCodeSequence": code_item(value, value.meaning)}
            case "NUM":
                measured = _item(
                    FloatingPointValue=struct.pack("<d", value[0]),
                    NumericValue=value[1],
                    MeasurementUnitsCodeSequence=code_item(value[2], value[2].meaning),
                )
                return {"MeasuredValueSequence": measured}
            case "IMAGE":
                segment = value.segment_number
                target = _item(
                    ReferencedSOPClassUID=value.sop_class_uid,
                    ReferencedSOPInstanceUID=value.sop_uid,
                    ReferencedFrameNumber=value.frame_number and str(value.frame_number),
                    ReferencedSegmentNumber=segment and struct.pack("<H", segment),
                )
                return {"ReferencedSOPSequence": target}
        return {"GraphicType": value[0], "GraphicData": value[1].tobytes()}

    def item_of(node: ContentNode) -> bytes:
        return _item(
            RelationshipType=node.relationship,
            ValueType=node.value_type,
            ConceptNameCodeSequence=code_item(node.name, node.name.meaning),
            ContentSequence=b"".join(map(item_of, node.children)),
            **value_of(node),
        )

    elements = BytesIO(item_of(section)[8:])
    return read_dataset(elements, False, True, parent_encoding=character_set.encodings)


def _item(**values: bytes | str | None) -> bytes:
    """A sequence item of the values that are not empty."""
    parts = []
    for keyword, head, length, padding in _layout(tuple(values)):
        if value := values[keyword]:
            value = value.encode() if isinstance(value, str) else value
            value += padding * (len(value) % 2)
            parts += [head, struct.pack(length, len(value)), value]
    body = b"".join(parts)
    return struct.pack("<HHI", 0xFFFE, 0xE000, len(body)) + body


@cache
def _layout(keywords: tuple[str, ...]) -> list[tuple[str, bytes, str, bytes]]:
    """Each keyword in tag order, with its header, the format of its length and its padding."""
    layout = []
    for keyword in sorted(keywords, key=Tag):
        tag, vr = Tag(keyword), dictionary_VR(keyword)
        head = struct.pack("<HH2s", tag.group, tag.element, vr.encode())
        length = "<xxI" if vr in EXPLICIT_VR_LENGTH_32 else "<H"
        layout.append((keyword, head, length, b"\0" if vr == "UI" else b" "))
    return layout
