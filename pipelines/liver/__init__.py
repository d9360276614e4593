"""The liver and its focal lesions on CT.

Start with `pipeline`. `anatomy` finds the organs, and `classifier` adds the texture class.
"""

__all__ = ["analysis", "model", "phantom", "pipeline", "report", "selection"]
