"""Trains and evaluates the lesion rankers. Start with `trainer`; serving needs none of it."""

__all__ = ["options", "trainer"]
