"""Trains and evaluates the voting ensemble. Start with `trainer`; serving needs none of it."""

__all__ = ["options", "trainer"]
