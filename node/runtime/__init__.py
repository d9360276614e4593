"""Keeps the service running.

The `supervisor` starts and restarts each process, and the `scheduler` starts what has come due.
"""

__all__ = ["scheduler", "supervisor"]
