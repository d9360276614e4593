"""Moves voxels: `resampling` between grids, and `registration` on the copies of `raster`."""

__all__ = ["raster", "registration", "resampling", "separable"]
