"""Scores lesions: a `ranker` on their `features` and `context`, and a `network` on their tiles."""

__all__ = [
    "body", "context", "features", "matching", "network", "quality", "ranker", "sizes", "standouts",
]  # fmt: skip
