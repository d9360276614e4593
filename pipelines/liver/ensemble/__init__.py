"""Feature selection, the voting ensembles, and their comparison.

`voting` fits a `committee` to a `design`, and `bootstrap` compares designs.
"""

__all__ = ["bootstrap", "committee", "design", "voting"]
