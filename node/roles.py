"""The parts of the service that run as separate processes."""

from enum import StrEnum


class ProcessRole(StrEnum):
    RECEIVER = "receiver"
    SCHEDULER = "scheduler"
    WORKER = "worker"
    DELIVERER = "deliverer"
    MONITOR = "monitor"

    @property
    def module(self) -> str:
        """Where its `run(settings, ledger, stop, ready)` is."""
        return {
            ProcessRole.RECEIVER: "node.receive.service",
            ProcessRole.SCHEDULER: "node.runtime.scheduler",
            ProcessRole.WORKER: "node.work.worker",
            ProcessRole.DELIVERER: "node.deliver.service",
            ProcessRole.MONITOR: "node.monitor.service",
        }[self]
