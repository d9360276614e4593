"""Outlines marked oedema, and follows it and any other signal by registering two visits.

Start at `comparison.compare`, which takes what `stations` and `known` give. `rule` holds the
thresholds.
"""

__all__ = ["comparison", "known", "response", "rule", "stations"]
