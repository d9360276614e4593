"""Finds and follows bone lesions by registering and subtracting two visits.

Start at `response.compare`, which takes what `stations` and `known` give. `rule` holds the
thresholds.
"""

__all__ = ["known", "response", "rule", "stations"]
