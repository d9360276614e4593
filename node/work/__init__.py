"""Runs jobs on Celery workers.

Start with `job`, which is one attempt. `worker` is the process, and `broker` its queues.
"""

__all__ = ["broker", "job", "threads", "worker"]
