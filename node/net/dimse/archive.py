"""C-ECHO, C-FIND, C-GET and C-MOVE on the study root (PS3.4 C)."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from pydicom import DataElement, Dataset, config
from pydicom.datadict import dictionary_VR, keyword_for_tag
from pydicom.uid import UID
from pynetdicom.presentation import PresentationContext, build_context

from node.errors import NeverWorksError, TryAgainError
from node.net.classes import (
    FIND,
    GET,
    MOVE,
    RETRIEVED_IMAGES,
    RETRIEVED_OTHERS,
    RETRIEVED_SYNTAXES,
    UNCOMPRESSED,
    VERIFICATION,
)
from node.net.dimse.association import DirectAssociation, associate
from node.net.query_retrieve import (
    RETRIEVAL_PATIENCE,
    Archive,
    CappedError,
    LeftOut,
    Wanted,
    unique_keys,
)
from node.net.status import SUCCESS
from node.net.transfer import Sink, StoreRequest
from pipelines.dicom.attributes import Attributes

_PENDING = (0xFF00, 0xFF01)
_CANCELLED, _UNKNOWN_MOVE_DESTINATION = 0xFE00, 0xA801
_LASTING_FAILURES = (0x0122, 0x0124, 0x0211, 0xA900, _UNKNOWN_MOVE_DESTINATION)
_UIDS_PER_REQUEST = 200
_READ_MODALITIES = ("CT", "MR", "XC", "OT", "SEG", "RTSTRUCT", "PR", "SR", "KO")


class _RetrievalFailedError(TryAgainError):
    """The PACS answered, and did not send all that was asked for."""


class DimseArchive(Archive):
    """A PACS that is searched by C-FIND, and fetched from by C-GET or C-MOVE."""

    def echo(self) -> None:
        with self._associate(VERIFICATION, "C-ECHO") as association:
            self._check(association, association.send_c_echo(), "C-ECHO")

    def get(self, wanted: Wanted, open_sink: Callable[[StoreRequest], Sink]) -> LeftOut:
        try:
            self._get(wanted, open_sink)
        except _RetrievalFailedError:
            # Only a class that we did not offer is passed over; any other object may be needed.
            classes = self._classes_of(wanted)
            offered = ("", *RETRIEVED_IMAGES, *RETRIEVED_OTHERS)
            rest = tuple(uid for uid, name in classes.items() if name in offered)
            if len(rest) == len(classes):
                raise
            if rest:  # a PACS may stop at the first object that it cannot send
                self._get(replace(wanted, sop_uids=rest), open_sink)
            others = (name for name in classes.values() if name not in offered)
            return LeftOut(UID(name, config.IGNORE).name for name in others)
        return LeftOut()

    def _classes_of(self, wanted: Wanted) -> dict[str, str]:
        """By SOP Instance UID. Where the PACS does not say, an unread modality or nothing."""
        only = set(wanted.sop_uids)
        with suppress(NeverWorksError):
            classes = self.find_classes(wanted.study_uid, wanted.series_uid)
            unstated = "" if all(classes.values()) else self._unread_modality(wanted)
            return {
                uid: name or unstated for uid, name in classes.items() if uid in only or not only
            }
        return {}

    def _unread_modality(self, wanted: Wanted) -> str:
        modalities = {series.uid: series.modality for series in self.find_series(wanted.study_uid)}
        modality = modalities.get(wanted.series_uid, "")
        return "" if modality in _READ_MODALITIES else modality

    def _get(self, wanted: Wanted, open_sink: Callable[[StoreRequest], Sink]) -> None:
        contexts = [
            *(build_context(name, list(UNCOMPRESSED)) for name in RETRIEVED_IMAGES),
            *(build_context(name, list(UNCOMPRESSED)) for name in RETRIEVED_OTHERS),
            *(build_context(name, ts) for name in RETRIEVED_IMAGES for ts in RETRIEVED_SYNTAXES),
        ]
        with self._associate(GET, "C-GET", contexts) as association:
            association.store_into(open_sink)
            for identifier in self._identifiers(association, wanted):
                final = _last(association.send_c_get(identifier, GET))
                self._check(association, final, "C-GET")

    def move(self, wanted: Wanted) -> None:
        with self._associate(MOVE, "C-MOVE") as association:
            for identifier in self._identifiers(association, wanted):
                final = _last(association.send_c_move(identifier, self.own_ae_title, MOVE))
                self._check(association, final, "C-MOVE")

    def _query(
        self, level: str, matching: Mapping[str, str], keys: Sequence[str]
    ) -> Iterator[Attributes]:
        query = _identifier(level, dict.fromkeys(keys, "") | dict(matching))
        with self._associate(FIND, "C-FIND") as association:
            for status, match in association.send_c_find(query, FIND):
                if status.get("Status") not in _PENDING:
                    self._check(association, status, "C-FIND")
                elif match is None:
                    raise TryAgainError(f"{self.peer.address} sent a match that cannot be read.")
                else:
                    yield _attributes(match)

    @contextmanager
    def _associate(
        self, sop_class: str, name: str, incoming: Sequence[PresentationContext] = ()
    ) -> Iterator[DirectAssociation]:
        contexts = [build_context(sop_class, list(UNCOMPRESSED)), *incoming]
        provided = sorted({str(context.abstract_syntax) for context in incoming})
        with associate(self.peer, self.own_ae_title, contexts, as_provider_of=provided) as opened:
            if not opened.accepts(sop_class):
                raise NeverWorksError(f"{self.peer.address} does not offer {name}.")
            yield opened

    def _identifiers(self, association: DirectAssociation, wanted: Wanted) -> Iterator[Dataset]:
        association.dul.socket.connection.settimeout(self.peer.timeout_s * RETRIEVAL_PATIENCE)
        keys = unique_keys(wanted.study_uid, wanted.series_uid)
        if not wanted.sop_uids:
            yield _identifier("SERIES", keys)
        for start in range(0, len(wanted.sop_uids), _UIDS_PER_REQUEST):
            uids = wanted.sop_uids[start : start + _UIDS_PER_REQUEST]
            yield _identifier("IMAGE", keys | {"SOPInstanceUID": "\\".join(uids)})

    def _check(self, association: DirectAssociation, final: Dataset, name: str) -> None:
        code, failed = final.get("Status"), final.get("NumberOfFailedSuboperations")
        if code is None:
            raise association.ended(self.peer)
        if code == SUCCESS and not failed:
            return
        if (name, code) == ("C-FIND", _CANCELLED):
            raise CappedError(f"{self.peer.address} cut its answer short. Raise its find limit.")
        message = f"{self.peer.address} answered {name} with status {code:04X}"
        if failed:
            message += f", and could not send {failed} of the objects"
        if name == "C-MOVE":
            message += f". It must know where {self.own_ae_title} listens, and be an allowed sender"
        if code in _LASTING_FAILURES:
            raise NeverWorksError(f"{message}.")
        raise (_RetrievalFailedError if name == "C-GET" else TryAgainError)(f"{message}.")


def _identifier(level: str, values: Mapping[str, str]) -> Dataset:
    identifier = Dataset()
    identifier.QueryRetrieveLevel = level
    if not all(value.isascii() for value in values.values()):
        identifier.SpecificCharacterSet = "ISO_IR 192"
    for keyword, value in values.items():
        # A warning about a value would put that value in the log.
        element = DataElement(keyword, dictionary_VR(keyword), value, validation_mode=config.IGNORE)
        identifier.add(element)
    return identifier


def _attributes(match: Dataset) -> Attributes:
    raw = {}
    for element in match.elements():
        value = element.value
        if element.tag == 0x00080005 and value and not isinstance(value, bytes):
            value = (value if isinstance(value, str) else "\\".join(value)).encode()
        if isinstance(value, bytes):
            raw[keyword_for_tag(element.tag)] = value
    return Attributes(raw)


def _last(responses: Iterable[tuple[Dataset, Dataset | None]]) -> Dataset:
    return deque(responses, maxlen=1)[0][0]
