"""Runs a pipeline on a study, with no ledger or network.

Start with `run`, which is one job. `rules` says which pipelines want a study, `comparing` which
study may be its prior, and `offline` joins the three for `coread analyze`.
"""

__all__ = ["comparing", "offline", "rules", "run"]
