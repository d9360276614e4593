"""The database that is the service's truth, and every rule that writes it.

Start with `database` and `schema`. A study passes through `studies`, `routing`, `jobs`, `results`
and `deliveries`; `commands` is what an admin can do. Other packages may read, and never write.
"""

__all__ = ["commands", "database", "deliveries", "jobs", "results", "routing", "schema", "studies"]
