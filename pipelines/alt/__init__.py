"""Tells atypical lipomatous tumours from lipomas on T1-weighted MRI.

Start with `pipeline`. `classifier` says what a model may say of each lesion.
"""

__all__ = ["analysis", "model", "phantom", "pipeline", "report", "selection"]
