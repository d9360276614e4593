"""Findings as DICOM objects, built with highdicom once for all pipelines.

Start with `encode`. `context` and `kinds` are light enough for any process to import.
"""

__all__ = ["context", "encode", "kinds", "withdrawal"]
