"""Fills `polygons` into `planes`, joins those across slices, and lays them on a grid."""

__all__ = ["joining", "planes", "polygons"]
