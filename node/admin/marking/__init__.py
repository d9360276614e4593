"""Marking a lesion in the monitor: `slices` shows the images, and `marks` keeps what is drawn."""

__all__ = ["marks", "slices"]
