"""Trains and evaluates the voxel classifier. Start with `trainer`; serving needs none of it."""

__all__ = ["options", "trainer"]
