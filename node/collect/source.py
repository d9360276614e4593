"""Takes whole studies from the PACS into a scratch spool that no running service sees."""

import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import func, select

from node.config import Settings
from node.config.peer import Peer
from node.config.receive import Sender
from node.errors import NeverWorksError, TryAgainError
from node.ledger.database import Ledger, open_ledger
from node.ledger.schema.studies import InstanceRow, QuarantineRow, StudyRow
from node.ledger.studies.receiving import empty_scratch_ledger
from node.net.archive import archive_at
from node.net.query_retrieve import Archive, LeftOut
from node.receive.admission import is_loopback
from node.receive.fetching import fetch
from node.receive.listener import Listener
from node.receive.receiver import Receiver
from node.spool.files import Spool
from pipelines.errors import InputError
from pipelines.identity import is_result_uid

_MODALITIES = frozenset(("CT", "MR", "SEG", "RTSTRUCT", "PR", "SR", ""))


@dataclass(frozen=True)
class Fetched:
    """A study's files, as the PACS sent them."""

    paths: list[Path]
    left_out: Counter[str]
    """How many objects did not come, by reason."""


class StudyRetriever:
    """Fetches whole studies from the PACS into temporary folders."""

    def __init__(self, ledger: Ledger, archive: Archive) -> None:
        self._ledger, self.archive = ledger, archive

    @contextmanager
    def study_files(self, study_uid: str) -> Iterator[Fetched]:
        """They are erased after the block, which may outlast later ones and end on any thread."""
        with TemporaryDirectory(dir=self._ledger.settings.data_dir) as name:
            yield self._take(study_uid, Path(name, "study"))

    def _take(self, study_uid: str, folder: Path) -> Fetched:
        left_out = Counter[str]()
        ledger, spool = self._ledger, Spool(self._ledger.settings.spool_dir)
        try:
            for series in self.archive.find_series(study_uid):
                if series.modality in _MODALITIES and not is_result_uid(series.uid):
                    for name, count in self._fetch(study_uid, series.uid).items():
                        left_out[f"C-GET cannot fetch the class {name}"] += count
            with ledger.read() as tx:
                if tx.scalar(select(func.count(QuarantineRow.id))):
                    raise NeverWorksError("The PACS sent a damaged object.")
                stored = select(InstanceRow.path).join(StudyRow).where(StudyRow.uid == study_uid)
                paths = [folder / Path(path).name for path in tx.scalars(stored)]
            if paths:
                spool.study_dir(study_uid).rename(folder)
            return Fetched(paths, left_out)
        finally:
            empty_scratch_ledger(ledger)
            spool.erase_study(study_uid)

    def _fetch(self, study_uid: str, series_uid: str) -> LeftOut:
        try:
            return fetch(self._ledger, self.archive, study_uid, series_uid)
        except (TryAgainError, NeverWorksError) as error:
            if self.archive.peer.is_web or self.archive.peer.retrieve != "get":
                raise
            raise type(error)(f"{error} If it has no C-GET, give --move-to.") from None


@contextmanager
def open_source(
    settings: Settings, pacs: Peer, scratch: Path, move_to: tuple[str, int] | None
) -> Iterator[StudyRetriever]:
    """Set up a scratch ledger to fetch into. `move_to` is an AE title and port for C-MOVE."""
    receive = settings.receive
    pacs = pacs.model_copy(update={"calling_ae": pacs.calling_ae or receive.ae_title})
    if move_to and not pacs.is_web:
        ae_title, port = move_to
        # Standing in for the service, we would acknowledge its studies and then erase them.
        if port == receive.port or ae_title.upper() == receive.ae_title.upper():
            raise InputError("--move-to needs an AE title and a port that are not the service's")
        only = Sender(ae_title=pacs.endpoint.ae_title, address=pacs.endpoint.host)
        senders = receive.senders if is_loopback(only.address) else (only, *receive.senders)
        receive = receive.model_copy(
            update={"ae_title": ae_title, "port": port, "senders": senders}
        )
    else:
        pacs = pacs.model_copy(update={"retrieve": "get"})
    with ExitStack() as opened:
        shutil.rmtree(scratch, ignore_errors=True)
        opened.callback(shutil.rmtree, scratch, ignore_errors=True)
        ledger = open_ledger(Settings(data_dir=scratch, receive=receive, archive=pacs))
        opened.callback(ledger.engine.dispose)
        if pacs.retrieve != "get":
            opened.enter_context(Listener(opened.enter_context(Receiver(ledger))))
        yield StudyRetriever(ledger, archive_at(pacs, receive.ae_title))
