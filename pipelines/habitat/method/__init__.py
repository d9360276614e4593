"""Labels a tumour's voxels by habitat.

In order: `scans` aligns the series, `contrast` checks them, `maps` turns them into features,
`labelling` classifies those, and `edges` settles the mixed voxels.
"""

__all__ = ["contrast", "edges", "labelling", "maps", "scans"]
