"""Reads one DICOM file, and knows nothing of studies.

Start with `parser`, which proves a file whole and keeps the bytes of the attributes in `tags`;
`attributes` turns those into values. `pixels` locates the pixel data, `decoding` reads it, and
`loading` gives real values by the transforms in `values`. `limits` says what is refused.
"""

__all__ = ["attributes", "decoding", "limits", "loading", "parser", "pixels", "tags", "values"]
