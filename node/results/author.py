"""The attributes that every object of one result shares, and the making of its UIDs."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from pydicom import Dataset

from node.results.context import ResultContext
from node.results.wording import series_description
from pipelines.encoding import concepts
from pipelines.encoding.elements import Item
from pipelines.encoding.source import INHERITED, SourceObject, read_only
from pipelines.errors import InputError
from pipelines.findings import PRIVATE_SCHEME, Findings
from pipelines.identity import PRODUCT, VERSION, derived_uid, result_uid
from pipelines.imaging.objects import PHANTOM_MARKER
from pipelines.imaging.study import Frame, Instance, Study

_FIRST_SERIES_NUMBER = 9001
_SERIES_PER_EDITION = 100
_LARGEST_INTEGER_STRING = 2**31 - 1


class Reference(NamedTuple):
    """An object that a result points to."""

    series_uid: str
    sop_class_uid: str
    sop_uid: str

    @classmethod
    def to(cls, target: Instance | Dataset) -> Reference:
        if isinstance(target, Dataset):
            return cls(target.SeriesInstanceUID, target.SOPClassUID, target.SOPInstanceUID)
        return cls(target.series_uid, target.sop_class_uid, target.sop_uid)

    def item(self) -> Item:
        return {
            "ReferencedSOPClassUID": self.sop_class_uid,
            "ReferencedSOPInstanceUID": self.sop_uid,
        }


def frame_item(frame: Frame) -> Item:
    return Reference.to(frame.instance).item() | {"ReferencedFrameNumber": frame.number}


def by_series(references: Iterable[Reference], keyword: str) -> list[Item]:
    """Referenced Series Sequence items, each with its objects under `keyword`."""
    series: dict[str, list[Item]] = {}
    for reference in dict.fromkeys(references):
        series.setdefault(reference.series_uid, []).append(reference.item())
    return [{"SeriesInstanceUID": uid, keyword: items} for uid, items in series.items()]


@dataclass(frozen=True, kw_only=True)
class Algorithm:
    name: str
    versions: tuple[str, ...]
    device_uid: str
    """Changes with any of the versions, as IHE AI Results asks of a retrained model."""


@dataclass(frozen=True, kw_only=True)
class Author:
    source: SourceObject
    title: str
    algorithm: Algorithm
    uid_seed: str
    created: datetime
    first_series_number: int
    is_phantom: bool
    edition: int = 1

    @classmethod
    def of(cls, findings: Findings, context: ResultContext) -> Author:
        name = f"{PRODUCT} {context.pipeline_name}"
        versions: tuple[str, ...] = (context.pipeline_version,)
        if model := findings.model:
            versions += (f"{model.name} {model.version}",)
        instance = _identifying_instance(findings, context.study)
        header = read_only(instance.path, "Modality", *INHERITED)
        header.add_new("StudyInstanceUID", "UI", context.study.uid)  # it may be a stand-in
        return cls(
            source=SourceObject(header),
            title=context.pipeline_title,
            algorithm=Algorithm(
                name=name, versions=versions, device_uid=derived_uid("device", name, *versions)
            ),
            uid_seed=context.uid_seed,
            created=context.created,
            first_series_number=_first_series_number(context.study, context.edition),
            edition=context.edition,
            is_phantom=context.study.is_phantom,
        )

    @property
    def study_uid(self) -> str:
        return str(self.source.header.get("StudyInstanceUID", ""))

    def uid(self, *parts: object) -> str:
        return result_uid(self.uid_seed, *parts)

    def dataset(
        self,
        item: Item,
        *,
        sop_class_uid: str,
        modality: str,
        series_offset: int,
        description: str,
        number: int = 1,
    ) -> Dataset:
        """One whole object. `series_offset` tells the result's series apart and orders them."""
        created = self.created.astimezone(self.source.time_zone)
        day, time = f"{created:%Y%m%d}", f"{created:%H%M%S}"
        common: Item = {
            "SOPClassUID": sop_class_uid,
            "SOPInstanceUID": self.uid("instance", series_offset, number),
            "InstanceNumber": number,
            "InstanceCreationDate": day,
            "InstanceCreationTime": time,
            "ContentDate": day,
            "ContentTime": time,
            "Modality": modality,
            "SeriesInstanceUID": self.uid("series", series_offset),
            "SeriesNumber": self.first_series_number + series_offset,
            "SeriesDescription": series_description(self.title, description, self.edition),
            "SeriesDate": day,
            "SeriesTime": time,
            "Manufacturer": PRODUCT,
            "ManufacturerModelName": self.algorithm.name,
            "DeviceSerialNumber": self.algorithm.device_uid,
            "SoftwareVersions": [VERSION, PHANTOM_MARKER] if self.is_phantom else VERSION,
            "ContributingEquipmentSequence": {
                "PurposeOfReferenceCodeSequence": concepts.PROCESSING_EQUIPMENT,
                "Manufacturer": PRODUCT,
                "ManufacturerModelName": self.algorithm.name,
                "SoftwareVersions": self.algorithm.versions,
                "DeviceUID": self.algorithm.device_uid,
                "ContributionDescription": self.title,
            },
            "CodingSchemeIdentificationSequence": {
                "CodingSchemeDesignator": PRIVATE_SCHEME,
                "CodingSchemeUID": derived_uid("coding scheme", PRIVATE_SCHEME),
                "CodingSchemeName": f"{PRODUCT} concepts",
            },
        }
        if modality == "PR":  # a presentation state has its own date and time
            common |= {"ContentDate": None, "ContentTime": None}
            common |= {"PresentationCreationDate": day, "PresentationCreationTime": time}
        return self.source.dataset(common | item)


def _identifying_instance(findings: Findings, study: Study) -> Instance:
    """An analysed image if there is one: annotations often abridge the patient and study."""
    own = set(study.instances)
    stacks = [region.stack for region in findings.regions if region.stack] + list(study.stacks)
    images = [stack.frames[0].instance for stack in stacks]
    for instance in (*images, *study.photographs, *study.instances):
        if instance in own:
            return instance
    raise InputError("The study has no readable object to file a result with")


def _first_series_number(study: Study, edition: int) -> int:
    numbers: dict[str, object] = {stack.series_uid: stack.series_number for stack in study.stacks}
    for instance in study.instances:
        if instance.series_uid not in numbers:
            header = read_only(instance.path, "SeriesNumber")
            numbers[instance.series_uid] = header.get("SeriesNumber")
    highest = max((int(n) for n in numbers.values() if isinstance(n, int)), default=0)
    after = max(_FIRST_SERIES_NUMBER, (highest // 1000 + 1) * 1000 + 1)
    after += _SERIES_PER_EDITION * (edition - 1)
    return min(after, _LARGEST_INTEGER_STRING - 10_000)
