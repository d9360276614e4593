"""Runs a pipeline on a study, with no ledger or network.

Start with `run`, which is one job. `rules` says which pipelines want a study, `comparing` which
study may be its prior, and `model_store` which model is active. `offline` is `coread analyze`,
and `training` is `train`, `evaluate` and `score`.
"""

__all__ = ["comparing", "model_store", "offline", "rules", "run", "training"]
