"""The key image, drawn with Pillow. Start with `pages`."""

__all__ = ["pages", "slices"]
