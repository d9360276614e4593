"""Skin triage for 3D total-body photography.

Start with `pipeline`. `importer` makes a study of the scanner's export.
"""

__all__ = ["analysis", "model", "phantom", "pipeline", "report", "selection"]
