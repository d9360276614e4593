"""Feature selection, the voting ensembles, and their comparison.

`voting` fits a `committee` to a `design`, and `bootstrap` compares designs.

Selection maximises the mean of log(1 + D²/4) over the classes' Mahalanobis distances D, with a
small cost for each feature and a steep one beyond `max_features`. Members are tuned by Brier score
on validation patients, and a probability is what such votes meant there. A bootstrap round fits on
patients drawn with replacement, and splits the rest into validation and test.
"""

__all__ = ["bootstrap", "committee", "design", "voting"]
