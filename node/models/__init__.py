"""How the active models do at this site: outcomes, performance, drift, and cases to retrain on.

Start with `monitoring`, which keeps each model's report up to date.
"""

__all__ = ["export", "monitoring", "outcomes", "status"]
