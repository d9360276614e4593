"""The PACS as something to search and fetch from, over DIMSE or DICOMweb alike."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import islice

from node.config.peer import Peer
from node.errors import NeverWorksError, TryAgainError
from node.net.files import is_usable_uid
from node.net.transfer import Sink, StoreRequest
from pipelines.dicom.attributes import Attributes
from pipelines.imaging.identity import read_identity
from pipelines.imaging.study import Patient

MAX_MATCHES = 100_000
RETRIEVAL_PATIENCE = 10
"""Times the peer's timeout, as a PACS may have to recall a study from slow storage."""
UNIQUE_KEYS = {
    "STUDY": "StudyInstanceUID",
    "SERIES": "SeriesInstanceUID",
    "IMAGE": "SOPInstanceUID",
}
STUDY_KEYS = (
    *("PatientID", "IssuerOfPatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("StudyDate", "StudyTime", "StudyDescription", "AccessionNumber", "ModalitiesInStudy"),
)
SERIES_KEYS = (
    *("Modality", "SeriesDescription", "SeriesNumber", "SeriesDate", "SeriesTime"),
    "NumberOfSeriesRelatedInstances",
)
IMAGE_KEYS = ("SOPClassUID",)


@dataclass(frozen=True, kw_only=True)
class FoundStudy:
    """A study as the PACS lists it."""

    uid: str
    patient: Patient
    started: datetime | None
    modalities: tuple[str, ...]
    """Empty if the PACS does not say."""
    description: str
    accession_number: str


@dataclass(frozen=True, kw_only=True)
class FoundSeries:
    """A series as the PACS lists it."""

    uid: str
    modality: str
    description: str
    number: int
    created: datetime | None
    instance_count: int | None


@dataclass(frozen=True)
class Wanted:
    """The objects of one series that a retrieval asks for."""

    study_uid: str
    series_uid: str
    sop_uids: tuple[str, ...] = ()
    """Empty means the whole series."""


LeftOut = Counter[str]
"""How many objects could not be fetched, by the name of their SOP class. No analysis reads them."""


class CappedError(TryAgainError):
    """The PACS has more matches than it is willing to list."""


class Archive(ABC):
    """A PACS that can be searched and fetched from.

    Methods raise TryAgainError or NeverWorksError; an empty list means that none exists.
    """

    def __init__(self, peer: Peer, own_ae_title: str) -> None:
        self.peer, self.own_ae_title = peer, own_ae_title

    @abstractmethod
    def echo(self) -> None: ...

    @abstractmethod
    def get(self, wanted: Wanted, open_sink: Callable[[StoreRequest], Sink]) -> LeftOut:
        """Fetch objects over a connection of our own."""

    def move(self, wanted: Wanted) -> None:
        """Have objects sent to our AE title."""
        raise NeverWorksError(f"{self.peer.address} has no C-MOVE.")

    @abstractmethod
    def _query(
        self, level: str, matching: Mapping[str, str], keys: Sequence[str]
    ) -> Iterator[Attributes]: ...

    def find_studies(
        self, *, patient_id: str | None = None, accession_number: str | None = None
    ) -> list[FoundStudy]:
        given = {"PatientID": patient_id, "AccessionNumber": accession_number}
        ids = {keyword: text.strip() for keyword, text in given.items() if text is not None}
        if not ids or not all(ids.values()):
            raise NeverWorksError("An empty id would match every study.")
        # DICOM cannot escape a wildcard or separator, so any one character stands in for it.
        matching = {keyword: re.sub(r"[*\\,]", "?", text) for keyword, text in ids.items()}
        return [
            self._study(found)
            for found in self._find("STUDY", matching, STUDY_KEYS)
            if all(found.text(keyword) == text for keyword, text in ids.items())
        ]

    def find_patients(self, study_uid: str) -> list[FoundStudy]:
        """The study under each patient that has it, as some archives allow more than one."""
        matches = self._query("STUDY", unique_keys(study_uid), ("StudyInstanceUID", *STUDY_KEYS))
        found = (self._study(one) for one in islice(matches, MAX_MATCHES))
        return [one for one in found if one.uid == study_uid]

    def find_series(self, study_uid: str) -> list[FoundSeries]:
        return [
            FoundSeries(
                uid=found.code("SeriesInstanceUID"),
                modality=found.code("Modality").upper(),
                description=found.text("SeriesDescription"),
                number=int(found.number("SeriesNumber") or 0),
                created=found.moment("SeriesTime", found.day("SeriesDate")),
                instance_count=int(found.number("NumberOfSeriesRelatedInstances") or 0) or None,
            )
            for found in self._find("SERIES", unique_keys(study_uid), SERIES_KEYS)
        ]

    def find_instances(self, study_uid: str, series_uid: str) -> list[str]:
        matches = self._find("IMAGE", unique_keys(study_uid, series_uid), ())
        return [found.code("SOPInstanceUID") for found in matches]

    def find_classes(self, study_uid: str, series_uid: str) -> dict[str, str]:
        """By SOP Instance UID. A class is empty where the PACS does not say."""
        matches = self._find("IMAGE", unique_keys(study_uid, series_uid), IMAGE_KEYS)
        return {found.code("SOPInstanceUID"): found.code("SOPClassUID") for found in matches}

    def _find(self, level: str, matching: dict[str, str], keys: Sequence[str]) -> list[Attributes]:
        unique_key = UNIQUE_KEYS[level]
        matches = list(islice(self._query(level, matching, (unique_key, *keys)), MAX_MATCHES + 1))
        if len(matches) > MAX_MATCHES:
            raise NeverWorksError(f"{self.peer.address} gave over {MAX_MATCHES:,} matches.")
        by_uid = {found.code(unique_key): found for found in matches}
        usable = [found for uid, found in by_uid.items() if is_usable_uid(uid)]
        if matches and not usable:
            raise NeverWorksError(f"{self.peer.address} gave matches without a {unique_key}.")
        return usable

    def _study(self, found: Attributes) -> FoundStudy:
        visit = read_identity(dict(found.raw))
        issuer = visit.patient.issuer or self.peer.patient_domain
        return FoundStudy(
            uid=found.code("StudyInstanceUID"),
            patient=replace(visit.patient, issuer=issuer),
            started=visit.started,
            modalities=found.codes("ModalitiesInStudy"),
            description=visit.description,
            accession_number=visit.accession_number,
        )


def unique_keys(*uids: str) -> dict[str, str]:
    """Turn UIDs, from the study down, into query keys. None may widen a query or leave a path."""
    for uid in uids:
        if not re.fullmatch(r"[0-9A-Za-z][0-9A-Za-z._-]{0,63}", uid):
            raise NeverWorksError("A malformed UID cannot be looked up in the PACS.")
    return dict(zip(UNIQUE_KEYS.values(), uids, strict=False))
