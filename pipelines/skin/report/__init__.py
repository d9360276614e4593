"""A capture's findings. Start with `findings`."""

__all__ = ["body_map", "findings", "key_images", "review", "wording"]
