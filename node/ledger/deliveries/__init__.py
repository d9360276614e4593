"""The rules for sending results and webhook calls: leases, retries and stand-ins.

Start with `attempts`, which records each step of one delivery.
"""

__all__ = ["attempts", "outbox", "profile", "webhooks"]
