"""A PACS that does nothing but keep what it is sent."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

from pynetdicom import AE, AllStoragePresentationContexts, evt
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.events import Event

AE_TITLE = "DEMO_PACS"


@contextmanager
def stand_in_pacs(folder: Path) -> Iterator[str]:
    """Run a storage SCP on loopback, and give its `AET@HOST:PORT`."""

    def store(event: Event) -> int:
        uid = cast(C_STORE, event.request).AffectedSOPInstanceUID
        if not (uid and uid.is_valid):
            return 0x0117  # Invalid SOP instance
        (folder / f"{uid}.dcm").write_bytes(event.encoded_dataset())
        return 0

    folder.mkdir(parents=True, exist_ok=True)
    entity = AE(AE_TITLE)
    entity.supported_contexts = AllStoragePresentationContexts
    handlers: list[evt.EventHandlerType] = [(evt.EVT_C_STORE, store)]
    server = entity.start_server(("127.0.0.1", 0), block=False, evt_handlers=handlers)
    assert server
    try:
        yield f"{AE_TITLE}@127.0.0.1:{server.server_address[1]}"
    finally:
        entity.shutdown()
