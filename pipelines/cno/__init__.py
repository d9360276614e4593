"""Treatment response in chronic non-bacterial osteomyelitis (CNO), from two STIR studies.

Start with `pipeline`. `classifier` adds a site's ensemble.
"""

__all__ = ["analysis", "model", "phantom", "pipeline", "report", "selection"]
