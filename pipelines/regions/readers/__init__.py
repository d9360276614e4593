"""Readers for SEG, RTSTRUCT, SR and presentation states; start at `annotations`."""

__all__ = ["annotations", "classes", "rtstruct", "seg"]
