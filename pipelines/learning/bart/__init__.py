"""Bayesian additive regression trees. Start with `fitting.Bart`; serving needs only `forest`."""

__all__ = ["fitting", "forest", "selection", "tuning"]
