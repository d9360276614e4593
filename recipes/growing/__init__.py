"""Trains the networks that grow a mark: `python -m recipes.growing`."""
