"""Scores lesions: a `ranker` on their `features` and `context`, and a `network` on their tiles."""

__all__ = ["context", "features", "network", "ranker"]
