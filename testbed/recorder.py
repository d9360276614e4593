"""A destination on stock pynetdicom that records what it is sent, and misbehaves when told to."""

import threading
from dataclasses import dataclass
from io import BytesIO

from pydicom import dcmread
from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian
from pynetdicom import AE, AllStoragePresentationContexts, evt
from pynetdicom.sop_class import StorageCommitmentPushModel, Verification

from testbed.ports import free_port


@dataclass(frozen=True)
class Received:
    sop_uid: str
    sop_class_uid: str
    transfer_syntax: str
    calling_ae: str
    content: bytes
    """The dataset as it came."""
    file: bytes
    status: int

    @property
    def dataset(self):
        return dcmread(BytesIO(self.file))


class Recorder:
    """`with Recorder() as pacs`. It can be stopped and started again on the same port.

    `status` is its answer: a number, or a function of the pynetdicom event. `stall()` makes it
    withhold answers until `resume()`. `offered` has every object sent; `received` those it took.
    """

    def __init__(
        self,
        *,
        ae_title="RECORDER",
        rejected_classes=(),
        syntaxes=(ExplicitVRLittleEndian, ImplicitVRLittleEndian),
        status=0x0000,
        on_commitment=None,
        largest_pdu=0,
        host="127.0.0.1",
    ):
        self.port, self.status, self.offered = free_port(), status, []
        self._host, self.address = host, f"{ae_title}@{host}:{self.port}"
        self.associations = 0
        self._flowing = threading.Event()
        self._flowing.set()
        self._ae = AE(ae_title)
        self._ae.maximum_pdu_size = largest_pdu
        classes = {context.abstract_syntax for context in AllStoragePresentationContexts}
        for sop_class in sorted((classes | {Verification}) - set(rejected_classes)):
            self._ae.add_supported_context(sop_class, list(syntaxes))
        self._handlers = [(evt.EVT_C_STORE, self._store), (evt.EVT_ACCEPTED, self._count)]
        if on_commitment:
            self._ae.add_supported_context(StorageCommitmentPushModel)
            self._handlers.append((evt.EVT_N_ACTION, on_commitment))

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    @property
    def received(self):
        return [one for one in self.offered if one.status == 0 or one.status >> 12 == 0xB]

    def start(self):
        self._ae.start_server((self._host, self.port), block=False, evt_handlers=self._handlers)
        return self

    def stop(self):
        self.resume()
        self._ae.shutdown()

    def stall(self):
        self._flowing.clear()

    def resume(self):
        self._flowing.set()

    def _count(self, _):
        self.associations += 1

    def _store(self, event):
        status = self.status(event) if callable(self.status) else self.status
        self.offered.append(
            Received(
                event.request.AffectedSOPInstanceUID,
                event.request.AffectedSOPClassUID,
                event.context.transfer_syntax,
                event.assoc.requestor.ae_title,
                event.encoded_dataset(include_meta=False),
                event.encoded_dataset(),
                status,
            )
        )
        self._flowing.wait()
        return status
