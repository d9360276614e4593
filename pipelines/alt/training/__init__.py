"""Trains and evaluates the radiomic model. Start with `trainer`; serving needs none of it."""

__all__ = ["options", "trainer"]
