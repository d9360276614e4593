"""Texture features of a region on one slice; start at `features.planar_features`."""

__all__ = ["features", "settings"]
