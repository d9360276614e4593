"""The monitor's way into the spool, which gives HTTP requests what an association has."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

from node.ledger.database import Ledger
from node.receive.receiver import Receiver
from node.spool.incoming import InstanceOrigin


class Upload:
    """A receive session, with a thread that writes in order while the event loop reads on."""

    def __init__(self, receiver: Receiver, origin: InstanceOrigin) -> None:
        self._opened = ExitStack()
        self.session = self._opened.enter_context(receiver.session(origin))
        self.thread = ThreadPoolExecutor(1, "upload")

    def do(self, work: Callable[..., None], *arguments: object) -> asyncio.Future[None]:
        return asyncio.wrap_future(self.thread.submit(work, *arguments))

    def end(self) -> None:
        self.thread.submit(self._opened.close)
        self.thread.shutdown(wait=False)


class Uploads:
    """The uploads under way. All but `close` is for the event loop's thread."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self._receiver: Receiver | None = None
        self._opening = asyncio.Lock()
        self._busy: set[Upload] = set()

    @property
    def broken(self) -> bool:
        return self._receiver is not None and not self._receiver.indexer.alive

    async def take(self, origin: InstanceOrigin) -> Upload | None:
        """None if too many are under way. Raises OSError if the spool cannot be written."""
        receiver = await self._opened()
        if len(self._busy) >= self.ledger.settings.receive.max_associations:
            return None
        self._busy.add(upload := Upload(receiver, origin))
        return upload

    async def note_refusal(self, detail: str) -> None:
        """List a refusal with those of the DICOM port."""
        with suppress(OSError):  # the checks report a spool that cannot be opened
            (await self._opened()).indexer.note("refused", detail)

    async def _opened(self) -> Receiver:
        async with self._opening:
            # Not at the start, since the pages must be there to report a faulty spool.
            self._receiver = self._receiver or await asyncio.to_thread(Receiver, self.ledger)
            return self._receiver

    def give_back(self, upload: Upload) -> None:
        self._busy.remove(upload)
        upload.end()

    def close(self) -> None:
        """Once the server has stopped. Returns when the ledger has what was acknowledged."""
        for upload in self._busy:
            upload.end()
            upload.thread.shutdown()
        if self._receiver:
            self._receiver.__exit__()
