"""The commands for features and models. `training` holds what they share."""

__all__ = ["evaluate", "features", "models", "score", "train"]
