"""The attributes that every object of one result shares, and the making of its UIDs."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime

from highdicom.sr import ContentItem
from pydicom.sr.codedict import codes as standard

from node.results.context import ResultContext
from node.results.wording import series_description
from pipelines.dicom.source import INHERITED, SourceObject, read_only
from pipelines.dicom.writing import NewObject
from pipelines.errors import InputError
from pipelines.findings import PRIVATE_SCHEME, Findings
from pipelines.identity import PRODUCT, VERSION, derived_uid, result_uid
from pipelines.imaging.objects import PHANTOM_MARKER
from pipelines.imaging.study import Instance, Study
from pipelines.regions.writers.content import coded
from pipelines.regions.writers.report import language_and_observer

_FIRST_SERIES_NUMBER = 9001
_SERIES_PER_EDITION = 100
_LARGEST_INTEGER_STRING = 2**31 - 1


@dataclass(frozen=True, kw_only=True)
class Algorithm:
    """The pipeline and model that made a result."""

    name: str
    versions: tuple[str, ...]
    device_uid: str
    """Changes with any of the versions, as IHE AI Results asks of a retrained model."""


@dataclass(frozen=True, kw_only=True)
class Author:
    """What the objects of one result share: their source, title, algorithm, time and UIDs."""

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

    def uid(self, *parts: object) -> str:
        return result_uid(self.uid_seed, *parts)

    def observer(self) -> list[ContentItem]:
        return language_and_observer(self.algorithm.device_uid, self.title, self.algorithm.name)

    def new(self, series_offset: int, description: str, number: int = 1) -> NewObject:
        """Begin an object. `series_offset` tells the result's series apart and orders them."""
        equipment = {
            "ManufacturerModelName": self.algorithm.name,
            "DeviceSerialNumber": self.algorithm.device_uid,
            "SoftwareVersions": [VERSION, PHANTOM_MARKER] if self.is_phantom else VERSION,
            "ContributingEquipmentSequence": {
                "PurposeOfReferenceCodeSequence": coded(standard.DCM.ProcessingEquipment),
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
        return NewObject(
            source=self.source,
            sop_uid=self.uid("instance", series_offset, number),
            series_uid=self.uid("series", series_offset),
            series_number=self.first_series_number + series_offset,
            description=series_description(self.title, description, self.edition),
            created=self.created.replace(microsecond=0),
            instance_number=number,
            equipment=equipment,
        )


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
