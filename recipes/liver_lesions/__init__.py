"""Rebuilds the shipped network for candidate liver lesions. Start with `__main__`."""
