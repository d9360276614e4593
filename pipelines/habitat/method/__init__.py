"""Labels a tumour's voxels by habitat.

In order: `scans` aligns the series, `examining` finds the maps that can be trusted (with `contrast`
and `swaps`), `maps` turns them into features, `labelling` classifies those, `edges` settles the
mixed voxels, and `unreadable` sets aside those that have no measurement.
"""

__all__ = ["contrast", "edges", "examining", "labelling", "maps", "scans", "swaps", "unreadable"]
