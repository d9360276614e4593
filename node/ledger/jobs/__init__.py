"""The rules for a job's states, from the router's plan to a worker's last attempt.

Start with `upsert`, which keeps one current job, and then `leases`.
"""

__all__ = ["leases", "polls", "publishing", "upsert"]
