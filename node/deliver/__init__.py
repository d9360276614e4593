"""Sends results to the destinations, and notifications to the webhook.

`service` is the process, with a `sender` for each destination. What is due, and what each answer
leads to, is decided by `node.ledger.deliveries`.
"""

__all__ = ["commitment", "sender", "service", "webhook"]
