"""Trains and evaluates the paper's ensemble. Start with `trainer`; serving needs none of it."""

__all__ = ["options", "trainer"]
