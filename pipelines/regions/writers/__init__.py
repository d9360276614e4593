"""Writes regions as DICOM objects with highdicom, for results, saved marks, imports and phantoms.

Start with `report`, `segmentation` or `presentation_state`. Importing them loads highdicom.
"""

__all__ = ["content", "frames", "presentation_state", "report", "segmentation"]
