"""Rebuilds the shipped liver anatomy network. Start with `__main__`."""
