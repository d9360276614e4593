"""The rules for a study between its arrival and its jobs: when it is routed, and whose it is.

Start with `settling`, which takes a settled study from the router's claim to its jobs.
"""

__all__ = ["checks", "ownership", "priors", "settling"]
