"""Focal liver lesions on non-enhanced CT.

Start with `pipeline`. `classifier` adds the texture class.
"""

__all__ = ["analysis", "model", "phantom", "pipeline", "report", "selection"]
