"""What a reader sees: `text` for the sentences, `pictures` for the key images, with `spie`."""

__all__ = ["pictures", "spie", "text"]
