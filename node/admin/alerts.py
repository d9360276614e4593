"""What needs a person, worst first."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from node.admin.accounts import first_password_path
from node.admin.status import ServiceStatus, read_status
from node.config import Settings
from node.ledger.database import Transaction
from node.ledger.deliveries.audit import oldest_unsent_s
from node.ledger.schema.jobs import JobState
from node.roles import ProcessRole
from node.wording import duration, size
from pipelines.wording import counted

LONG_QUEUE_S = 900
LONG_DELAY_S = 30
LOW_DISK_SHARE = 0.05

_WITHOUT = {
    ProcessRole.RECEIVER: "Studies cannot come in.",
    ProcessRole.SCHEDULER: "Studies are not routed.",
    ProcessRole.WORKER: "Jobs stay queued.",
    ProcessRole.DELIVERER: "Results are not sent.",
}


class Level(StrEnum):
    """How pressing an alert is."""

    FAULT = "fault"
    """Something is broken."""
    TASK = "task"
    """Something awaits a decision."""


@dataclass(frozen=True)
class Alert:
    """Something that needs a person, and the page on which to deal with it."""

    level: Level
    text: str
    detail: str
    link: str


@dataclass(frozen=True)
class Overview:
    """What needs a person, and the state that it follows from."""

    attention: list[Alert]
    status: ServiceStatus


def read_overview(tx: Transaction, settings: Settings) -> Overview:
    """Read the service's state, and list the alerts in it, faults first."""
    status = read_status(tx, settings)
    found = [
        *_of_machinery(status, settings),
        *_of_destinations(status),
        *_of_work(status),
        *(
            Alert(Level.TASK, f"Model alert for {a.pipeline}", a.text, f"/models/{a.pipeline}")
            for a in status.model_alerts
        ),
    ]
    if settings.syslog and (behind_s := oldest_unsent_s(tx)) > LONG_QUEUE_S:
        text = f"The audit trail's copy to syslog is {duration(behind_s)} behind"
        found.append(Alert(Level.FAULT, text, "Its lines are kept. Run all checks.", "/setup"))
    if first_password_path(settings).exists():
        detail = "It lies in a file in the data folder until it is changed."
        found.append(Alert(Level.TASK, "admin still has its first password", detail, "/account"))
    return Overview(sorted(found, key=lambda alert: alert.level is not Level.FAULT), status)


def disk_alert(free_bytes: int, total_bytes: int, settings: Settings) -> Alert | None:
    """Give the alert for a disk that is full or nearly so."""
    floor_bytes, left = settings.receive.min_free_mb * 2**20, f"{size(free_bytes)} is left"
    if free_bytes < floor_bytes:
        return Alert(Level.FAULT, "The disk is full", f"{left}; studies are refused.", "/setup")
    if free_bytes < min(floor_bytes + LOW_DISK_SHARE * total_bytes, floor_bytes + 50e9):
        detail = f"{left}. Free some space or shorten the retention."
        return Alert(Level.TASK, "The disk is nearly full", detail, "/setup")
    return None


def _of_machinery(status: ServiceStatus, settings: Settings) -> Iterator[Alert]:
    for role, effect in _WITHOUT.items():
        if not status.processes[role]:
            yield Alert(Level.FAULT, f"No {role} is running", effect, "/setup")
    if status.broker_error:
        yield Alert(Level.FAULT, "The broker is out of reach", status.broker_error, "/setup")
    if alert := disk_alert(status.disk_free_bytes, status.disk_total_bytes, settings):
        yield alert


def _of_destinations(status: ServiceStatus) -> Iterator[Alert]:
    link = "/jobs?view=undelivered"
    for to in status.destinations:
        if to.failed:
            text = f"{counted(to.failed, 'object')} could not be delivered to {to.name}"
            yield Alert(Level.FAULT, text, to.last_error, link)
        if to.paused:
            detail = f"{counted(to.pending, 'object')} waiting."
            yield Alert(Level.TASK, f"Delivery to {to.name} is paused", detail, "/#destinations")
        elif (to.oldest_pending_s or 0) > (LONG_DELAY_S if to.last_error else LONG_QUEUE_S):
            text = f"Delivery to {to.name} is {duration(to.oldest_pending_s or 0)} behind"
            yield Alert(Level.FAULT, text, to.last_error, link)


def _of_work(status: ServiceStatus) -> Iterator[Alert]:
    for one in status.pipelines:
        queued = f"{counted(one.jobs[JobState.QUEUED], 'job')} queued."
        if one.paused:
            yield Alert(Level.TASK, f"The {one.name} pipeline is paused", queued, "/#pipelines")
        elif (one.oldest_queued_s or 0) > LONG_QUEUE_S:
            text = f"The {one.name} queue is {duration(one.oldest_queued_s or 0)} behind"
            yield Alert(Level.FAULT, text, queued, f"/jobs?view=queued&pipeline={one.name}")
    fault, task = Level.FAULT, Level.TASK
    for level, number, singular, plural, detail, link in (
        (fault, status.total(JobState.FAILED), "job has failed", "jobs have failed",
         "The images stay until a retry or a cancellation.", "/jobs?view=failed"),
        (fault, status.routing_failures, "study could not be routed", "studies could not be routed",
         "Its page says why.", "/studies?view=unroutable"),
        (task, status.waiting_on_pacs_errors, "job cannot search the PACS",
         "jobs cannot search the PACS", "The search is repeated until the wait ends.",
         "/jobs?view=troubled"),
        (task, status.open_withdrawals, "withdrawn result may still be in a PACS",
         "withdrawn results may still be in a PACS", "Confirm the removal.", "/review#withdrawals"),
        (task, status.studies_with_strays, "study holds another patient's objects",
         "studies hold another patient's objects", "They are set aside. Check the PACS.",
         "/studies?view=strays"),
        (task, status.held_results, "result awaits approval", "results await approval",
         "Nothing is sent until then.", "/review"),
        (task, status.waiting_for_marks, "job waits for a mark", "jobs wait for a mark",
         "Save one in the viewer, or draw it here.", "/jobs?view=unmarked"),
        (task, status.quarantined_files, "file is in quarantine", "files are in quarantine",
         "Damaged, or in no study that can be named.", "/intake"),
        (task, status.refusals_24h, "refusal in the last 24 hours", "refusals in the last 24 hours",
         "A sender or an object was turned away.", "/intake#refusals"),
    ):  # fmt: skip
        if number:
            yield Alert(level, counted(number, singular, plural), detail, link)
