"""The thread that takes acknowledged objects into the ledger, in batches."""

import threading
import time
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import islice

from sqlalchemy.exc import SQLAlchemyError

from node.ledger.database import Ledger
from node.ledger.studies import receiving
from node.ledger.studies.receiving import BATCH_OBJECTS
from node.logs import log
from node.receive.echoes import without_echoes
from node.spool.files import Spool
from node.spool.inbox import Inbox
from node.spool.incoming import IncomingInstance

MAX_WAITING = 10_000
_GATHER_S = 0.5
_HOLD_S, _RENEW_HOLD_S = 5.0, 1.0
_REPEAT_NOTE_S = 60
_MAX_NOTES_A_MINUTE = 30


@dataclass(eq=False)
class OpenStudy:
    """A study of which more may be on the way."""

    uid: str
    objects: int = 0
    size_bytes: int = 0
    senders: set[object] = field(default_factory=set)
    active_at: float = field(default_factory=time.monotonic)
    pushed: bool = False
    unheld_at: float | None = None
    """When it was due to be routed before we held it."""


class Indexer:
    """Records acknowledged objects in the ledger, and holds their studies while more may come."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._settings = ledger, ledger.settings
        self._spool = Spool(self._settings.spool_dir)
        self._changed = threading.Condition()
        self._waiting: list[IncomingInstance] = []
        self._open: dict[str, OpenStudy] = {}
        self._notes: list[tuple[str, str]] = []
        self._noted_at: dict[str, float] = {}
        self._hurried = self._stopping = self._failed = False
        self._rounds_begun = self._rounds_done = 0
        self._renewed_at = 0.0
        self._thread = threading.Thread(target=self._run, name="indexer", daemon=True)
        self._thread.start()

    @property
    def alive(self) -> bool:
        return self._thread.is_alive()

    @property
    def overwhelmed(self) -> bool:
        return len(self._waiting) >= MAX_WAITING

    def open_study(self, uid: str, sender: object) -> OpenStudy:
        """Hold a study until the sender has left, or has sent none of it for a while."""
        with self._changed:
            if (study := self._open.get(uid)) is None:
                study = self._open[uid] = OpenStudy(uid)
            study.senders.add(sender)
            study.active_at = time.monotonic()
            return study

    def hold_at_once(self) -> None:
        """Record the next object without gathering more, since its study is about to settle."""
        with self._changed:
            self._hurried = True

    def leave(self, sender: object) -> None:
        with self._changed:
            for study in self._open.values():
                study.senders.discard(sender)
            self._hurry()

    def add(self, instance: IncomingInstance) -> None:
        with self._changed:
            self._waiting.append(instance)
            if len(self._waiting) == 1 or self._hurried:
                self._changed.notify_all()

    def note(self, action: str, detail: str) -> None:
        """Log it and put it on the timeline, unless a sender's retries would flood both."""
        with self._changed:
            now = time.monotonic()
            recent = {text: at for text, at in self._noted_at.items() if at > now - _REPEAT_NOTE_S}
            if detail not in recent and len(recent) < _MAX_NOTES_A_MINUTE:
                log.warning("%s: %s", action.capitalize(), detail)
                self._noted_at = recent | {detail: now}
                self._notes.append((action, detail))
                self._hurry()

    def flush(self) -> bool:
        """Wait for what has been added so far; False if the ledger could not take all of it."""
        with self._changed:
            wanted = self._rounds_begun + 1
            self._hurry()
            while self._rounds_done < wanted and self.alive:
                self._changed.wait(1)
            return self._rounds_done >= wanted and not self._failed

    def stop(self) -> None:
        with self._changed:
            self._stopping = True
            self._hurry()
        self._thread.join()

    def recover(self) -> None:
        """Record what processes that died had acknowledged."""
        for inbox in Inbox.abandoned(self._spool):
            try:
                instances = inbox.arrivals()
                while batch := list(islice(instances, BATCH_OBJECTS)):
                    log.info("Recovering %d acknowledged objects", len(batch))
                    self._record(batch, {})
            finally:
                inbox.close()

    def _hurry(self) -> None:
        self._hurried = True
        self._changed.notify_all()

    def _run(self) -> None:
        stopping = False
        while not stopping:
            with self._changed:
                idle_s = _RENEW_HOLD_S if self._open or self._notes else None
                self._changed.wait_for(lambda: self._hurried or bool(self._waiting), idle_s)
                gather_s = _RENEW_HOLD_S if self._failed else _GATHER_S
                self._changed.wait_for(lambda: self._hurried, gather_s)
                self._hurried, stopping = False, self._stopping
                self._rounds_begun += 1
                instances, self._waiting = self._waiting, []
                finished = self._close_finished()
                held = dict(self._open)
            left = []
            for start in range(0, len(instances), BATCH_OBJECTS):
                left += self._record(instances[start : start + BATCH_OBJECTS], held | finished)
            self._update_holds(held, finished)
            with self._changed:
                self._waiting[:0] = left
                self._failed = bool(left)
                self._rounds_done += 1
                self._changed.notify_all()

    def _close_finished(self) -> dict[str, OpenStudy]:
        stale = time.monotonic() - self._settings.receive.hold_open_s
        done = [s.uid for s in self._open.values() if not s.senders or s.active_at < stale]
        return {uid: self._open.pop(uid) for uid in done}

    def _record(
        self, instances: list[IncomingInstance], held: dict[str, OpenStudy]
    ) -> list[IncomingInstance]:
        """Returns those that must be tried again."""
        groups, left = defaultdict(list), []
        for instance in instances:
            groups[None if instance.problem else instance.study_uid].append(instance)
        # Damaged objects go last, so that they can be noted in their study.
        for uid, group in sorted(groups.items(), key=lambda pair: pair[0] is None):
            try:
                self._record_group(group, held.get(uid or ""))
            except (SQLAlchemyError, OSError) as error:
                log.error("Received objects wait in the inbox: %s", type(error).__name__)
                left += group
        return left

    def _record_group(self, group: list[IncomingInstance], study: OpenStudy | None) -> None:
        if group[0].problem:
            receiving.quarantine_all(self._ledger, group)
        elif new := without_echoes(self._ledger, group):
            recorded = receiving.index(self._ledger, new, hold_s=_HOLD_S * bool(study))
            if study:
                study.pushed |= recorded.pushed
                study.unheld_at = study.unheld_at or recorded.unheld_at
        for instance in group:
            instance.path.unlink(missing_ok=True)

    def _update_holds(self, held: dict[str, OpenStudy], finished: dict[str, OpenStudy]) -> None:
        renew = bool(held) and time.monotonic() > self._renewed_at + _RENEW_HOLD_S / 2
        notes = self._notes[:]
        if not (renew or finished or notes):
            return
        try:
            for study in finished.values():
                if study.unheld_at is not None:
                    receiving.end_hold(self._ledger, study.uid, study.unheld_at, study.pushed)
            if renew or notes:
                receiving.renew_holds(self._ledger, held, _HOLD_S, notes)
                self._renewed_at = time.monotonic()
        except SQLAlchemyError as error:
            log.error("The ledger cannot be written: %s", type(error).__name__)
        del self._notes[: len(notes)]  # they are in the log in any case
