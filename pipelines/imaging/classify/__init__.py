"""Tells from the headers what kind of image a slice is, and whether a stack is after contrast.

Start with `kinds.classify`, which works on what `acquisition` reads. `overrides` lets a site
correct it.
"""

__all__ = ["acquisition", "contrast", "kinds", "overrides"]
