"""Copies the audit trail to syslog, each line at least once."""

import json
import re
import threading
from collections.abc import Iterator

from node.config.deliver import Retrying
from node.config.syslog import SyslogSettings
from node.errors import NeverWorksError, TryAgainError
from node.ledger.database import Ledger
from node.ledger.deliveries.audit import claim_lines, end_lines
from node.ledger.schema.operations import EventRow
from node.logs import log
from node.net.syslog import audit_message, send_messages
from pipelines.errors import InputError

_PART = re.compile(r".{1,500}\Z|.{1,499} |.{500}", re.DOTALL)
"""Of a long detail. However it is escaped, it fits the 8 kB at which receivers cut a message."""


class AuditForwarder:
    """Sends the ledger's unsent audit lines to the site's syslog receiver. It never gives up."""

    def __init__(self, ledger: Ledger, to: SyslogSettings, stop: threading.Event) -> None:
        to.tls.context()  # a missing certificate should stop the start
        self._ledger, self._to, self._stop = ledger, to, stop
        self._failures = 0

    def forward_due(self) -> bool:
        """One batch; False if no line was due."""
        if not (lines := claim_lines(self._ledger, lease_s=6 * self._to.timeout_s)):
            return False
        try:
            send_messages(self._to, [message for line in lines for message in _messages(line)])
        except (TryAgainError, NeverWorksError, InputError) as error:
            end_lines(self._ledger, lines, sent=False)
            if not self._failures:
                log.warning("The audit trail waits for syslog: %s", error)
            self._failures += 1
            self._stop.wait(Retrying().pause_s(self._failures))
        else:
            end_lines(self._ledger, lines, sent=True)
            if self._failures:
                log.info("Syslog is back")
            self._failures = 0
        return True


def _messages(line: EventRow) -> Iterator[bytes]:
    study = line.study_id or line.erased_study_id
    facts = {"id": line.id, "who": line.actor, "action": line.action}
    for part, detail in enumerate(_PART.findall(line.detail) or [""], 1):
        more = {"study": study, "job": line.job_id, "part": part, "detail": detail}
        yield audit_message(line.at, json.dumps(facts | more))
