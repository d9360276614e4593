"""Segments a lesion in 3D from a mark on one slice; start at `grow`."""

__all__ = ["grow"]
