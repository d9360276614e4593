"""The service's state for Prometheus. All are gauges, so that any machine's monitor agrees."""

from collections.abc import Mapping

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from node.admin.activity import read_activity
from node.admin.alerts import Level, read_overview
from node.ledger.database import Ledger


def exposition(ledger: Ledger) -> bytes:
    """Give the body of `/metrics`."""
    with ledger.read() as tx:
        overview, day = read_overview(tx, ledger.settings), read_activity(tx).whole
    status, registry = overview.status, CollectorRegistry()

    def gauge(name: str, what: str, value: float | None) -> None:
        Gauge(f"coread_{name}", what, registry=registry).set(value or 0)

    def gauges(
        name: str, what: str, labels: str, values: Mapping[tuple[str, ...], float | None]
    ) -> None:
        family = Gauge(f"coread_{name}", what, labels.split(), registry=registry)
        for key, value in values.items():
            family.labels(*key).set(value or 0)

    pipelines, destinations = status.pipelines, status.destinations
    levels = [alert.level for alert in overview.attention]
    alerts = {(alert.pipeline, alert.kind) for alert in status.model_alerts}
    # fmt: off
    gauges("processes", "Processes that are alive", "role",
           {(role,): alive for role, alive in status.processes.items()})
    gauges("jobs", "Current jobs", "pipeline state",
           {(one.name, state): jobs for one in pipelines for state, jobs in one.jobs.items()})
    gauges("oldest_queued_job_seconds", "How long the oldest job has been queued", "pipeline",
           {(one.name,): one.oldest_queued_s for one in pipelines})
    gauges("jobs_finished_24h", "Jobs that ended in the last 24 hours", "state",
           {(state,): jobs for state, jobs in day.ended.items()})
    gauges("turnaround_seconds", "From queued to done, over the last 24 hours", "quantile",
           {("0.5",): day.median_s, ("0.95",): day.slowest_5_percent_s})
    gauges("deliveries", "Objects that are not delivered", "destination state",
           {(to.name, "pending"): to.pending for to in destinations}
           | {(to.name, "failed"): to.failed for to in destinations})
    gauges("oldest_pending_delivery_seconds", "How long the oldest has waited", "destination",
           {(to.name,): to.oldest_pending_s for to in destinations})
    gauges("paused", "1 while it is paused", "kind name",
           {("pipeline", one.name): one.paused for one in pipelines}
           | {("destination", to.name): to.paused for to in destinations})
    gauges("model_alert", "1 while the active model has an alert", "pipeline kind",
           {(one.name, kind): (one.name, kind) in alerts
            for one in pipelines for kind in ("drift", "performance")})
    gauges("attention", "Things that need a person", "level",
           {(level,): levels.count(level) for level in Level})
    # fmt: on
    gauge("broker_up", "1 if a scheduler reaches the broker", status.broker_up)
    gauge("disk_free_bytes", "Free space for the spool", status.disk_free_bytes)
    gauge("disk_total_bytes", "The size of the spool's disk", status.disk_total_bytes)
    gauge("last_received_timestamp_seconds", "When input last came", status.last_received_at)
    gauge("routing_failures", "Studies that could not be routed", status.routing_failures)
    gauge("quarantined_files", "Files in quarantine", status.quarantined_files)
    gauge(
        "studies_with_strays", "Studies with another patient's objects", status.studies_with_strays
    )
    gauge("held_results", "Results that await approval", status.held_results)
    gauge("open_withdrawals", "Removals that are not confirmed", status.open_withdrawals)
    return generate_latest(registry)
