"""The files on disk, written so that a power cut loses nothing that was acknowledged.

`files` has the layout. An object passes from `incoming` through an `inbox` to its study.
"""

__all__ = ["files", "inbox", "incoming", "scratch"]
