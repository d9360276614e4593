"""The datasets of storage commitment (PS3.4 J), for both of its sides."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from pydicom import Dataset

from node.net.status import SUCCESS

WELL_KNOWN_INSTANCE = "1.2.840.10008.1.20.1.1"
REQUEST_ACTION = 1


@dataclass(frozen=True)
class Item:
    """One object in a storage commitment request or report."""

    sop_class_uid: str
    sop_uid: str
    failure: int = SUCCESS


@dataclass(frozen=True)
class Commitment:
    """A storage commitment request, or the report that answers it."""

    transaction_uid: str
    items: tuple[Item, ...]

    @classmethod
    def decode(cls, dataset: Dataset) -> Self:
        """Raises one of DECODING_ERRORS if it is malformed."""
        kept = (_decode(item, SUCCESS) for item in dataset.get("ReferencedSOPSequence") or ())
        failed = (
            _decode(item, int(item.get("FailureReason") or 0x0110))
            for item in dataset.get("FailedSOPSequence") or ()
        )
        return cls(str(dataset.TransactionUID), (*kept, *failed))

    @property
    def event_type(self) -> int:
        return 2 if any(item.failure for item in self.items) else 1

    def encode(self) -> Dataset:
        dataset = Dataset()
        dataset.TransactionUID = self.transaction_uid
        if kept := _encode(item for item in self.items if not item.failure):
            dataset.ReferencedSOPSequence = kept
        if failed := _encode(item for item in self.items if item.failure):
            dataset.FailedSOPSequence = failed
        return dataset


def _decode(item: Dataset, failure: int) -> Item:
    return Item(str(item.ReferencedSOPClassUID), str(item.ReferencedSOPInstanceUID), failure)


def _encode(items: Iterable[Item]) -> list[Dataset]:
    encoded = []
    for item in items:
        encoded.append(dataset := Dataset())
        dataset.ReferencedSOPClassUID = item.sop_class_uid
        dataset.ReferencedSOPInstanceUID = item.sop_uid
        if item.failure:
            dataset.FailureReason = item.failure
    return encoded
