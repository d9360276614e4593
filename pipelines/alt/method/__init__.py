"""The check that a lesion is `fat`, and the `drivers` of a prediction."""

__all__ = ["drivers", "fat"]
