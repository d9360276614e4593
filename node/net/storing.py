"""Sends files to a peer, by C-STORE or STOW-RS, and gives each one's status."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from io import BufferedIOBase, BytesIO
from typing import Protocol

from pydicom.uid import UID, ImplicitVRLittleEndian
from pynetdicom.dsutils import encode
from pynetdicom.presentation import build_context

from node.config.peer import Peer
from node.net.classes import UNCOMPRESSED
from node.net.dimse.association import MAX_CONTEXTS, DirectAssociation, associate
from node.net.files import DicomFile
from node.net.status import CLASS_NOT_SUPPORTED, SYNTAX_NOT_SUPPORTED, DimseStatus
from node.net.transfer import StoreRequest


class Store(Protocol):
    """An open connection on which files can be stored."""

    def store(self, file: DicomFile) -> DimseStatus:
        """Raises TryAgainError or NeverWorksError when the connection is of no further use."""


@contextmanager
def open_store(
    peer: Peer, own_ae_title: str, files: Sequence[DicomFile], *, also: Sequence[str] = ()
) -> Iterator[Store]:
    """Connect to a peer for one of `batches`. `also` names further SOP classes to negotiate."""
    if peer.is_web:
        from node.net.web.client import dicomweb
        from node.net.web.store import WebStore

        with dicomweb(peer) as client:
            yield WebStore(peer, client)
    else:
        offers = [*_offers(files), *((sop_class, UNCOMPRESSED) for sop_class in also)]
        contexts = [build_context(sop_class, list(syntaxes)) for sop_class, syntaxes in offers]
        with associate(peer, own_ae_title, contexts) as association:
            yield DimseStore(peer, association)


def batches(files: Iterable[DicomFile]) -> Iterator[list[DicomFile]]:
    """Split files into runs that each fit the presentation contexts of one association."""
    batch: list[DicomFile] = []
    offers: set[tuple[str, tuple[str, ...]]] = set()
    for file in files:
        if len(offers) > MAX_CONTEXTS - 3:
            yield batch
            batch, offers = [], set()
        batch.append(file)
        offers.update(_offers([file]))
    if batch:
        yield batch


def _offers(files: Iterable[DicomFile]) -> list[tuple[str, tuple[str, ...]]]:
    """Each file's own syntax alone, so that it can go untouched, and what every peer must take."""
    own = [(file.sop_class_uid, (file.transfer_syntax,)) for file in files]
    return list(dict.fromkeys([*own, *((sop_class, UNCOMPRESSED) for sop_class, _ in own)]))


class DimseStore:
    """Stores files by C-STORE, converting those whose transfer syntax is refused."""

    def __init__(self, peer: Peer, association: DirectAssociation) -> None:
        self._peer, self.association = peer, association
        self._context_ids = {
            (str(context.abstract_syntax), str(context.transfer_syntax[0])): context.context_id or 0
            for context in association.accepted_contexts
        }

    def store(self, file: DicomFile) -> DimseStatus:
        sop_class = file.sop_class_uid
        as_stored = self._peer.compressed or not file.is_compressed
        wanted = (file.transfer_syntax, *UNCOMPRESSED) if as_stored else UNCOMPRESSED
        syntax = next((one for one in wanted if (sop_class, one) in self._context_ids), None)
        if syntax is None:
            return DimseStatus(CLASS_NOT_SUPPORTED, f"it does not accept {UID(sop_class).name}")
        if not self.association.usable:
            raise self.association.ended(self._peer)
        dataset = _as_stored(file) if syntax == file.transfer_syntax else _converted(file, syntax)
        if dataset is None:
            name = UID(file.transfer_syntax).name
            return DimseStatus(
                SYNTAX_NOT_SUPPORTED, f"it does not accept {name}, and converting failed"
            )
        request = StoreRequest(
            sop_class_uid=sop_class, sop_uid=file.sop_uid, transfer_syntax=syntax
        )
        with dataset:
            status = self.association.store(self._context_ids[sop_class, syntax], request, dataset)
        if status is None:
            raise self.association.ended(self._peer)
        return status


def _as_stored(file: DicomFile) -> BufferedIOBase:
    opened = file.path.open("rb")
    opened.seek(file.dataset_start)
    return opened


def _converted(file: DicomFile, syntax: str) -> BufferedIOBase | None:
    dataset = file.uncompressed()
    encoded = dataset and encode(dataset, syntax == ImplicitVRLittleEndian, True)
    return BytesIO(encoded) if encoded else None
