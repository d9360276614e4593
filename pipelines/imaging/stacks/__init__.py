"""Sorts a series' images into stacks, by plane, kind, b-value, station and phase.

Start with `stacking.SeriesStacker`, which works on the records that `slices` reads.
"""

__all__ = ["slices", "stacking"]
