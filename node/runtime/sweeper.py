"""Brings the broker's queues, and every deadline, in line with the ledger."""

from node.errors import TryAgainError
from node.ledger.database import Ledger
from node.ledger.jobs import publishing
from node.ledger.jobs.leases import reclaim_expired
from node.ledger.results.recalls import withdraw_flawed
from node.ledger.routing.settling import end_overdue_waits
from node.work.broker import Broker
from pipelines.registry import pipeline_names


def publish_due(ledger: Ledger, broker: Broker) -> None:
    """Tell the broker of the queued jobs that are due."""
    jobs = publishing.claim_due(ledger)
    for sent, job in enumerate(jobs):
        try:
            broker.publish(job.id, job.pipeline, urgent=job.urgent)
        except TryAgainError:
            publishing.hand_back(ledger, jobs[sent:])
            raise


def sweep(ledger: Ledger, broker: Broker) -> None:
    """Act on expired leases, overdue waits, flawed results and lost messages."""
    reclaim_expired(ledger)
    end_overdue_waits(ledger)
    withdraw_flawed(ledger)
    # With nothing queued it is asked all the same, which shows that it is reachable.
    publishing.republish_lost(ledger, lambda names: broker.depths(names or pipeline_names()[:1]))
