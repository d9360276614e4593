"""Moves voxels: `resampling` between grids, and `registration` on the copies of `raster`."""

__all__ = ["itk", "raster", "registration", "resampling", "separable"]
