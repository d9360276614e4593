"""The ensemble of Bhat et al. 2020: network features and visual words of two slices, soft-voted.

`slices` picks the pictures, `features` describes them, and `model` votes.
"""

__all__ = ["features", "model", "slices"]
