"""Reads or writes one DICOM file, and knows nothing of studies.

Start with `parser`, which proves a file whole and keeps the bytes of the attributes in `tags`;
`attributes` turns those into values. `pixels` locates the pixel data, `decoding` reads it, and
`loading` gives real values by the transforms in `values`. `limits` says what is refused.
`writing` completes a new object, with the patient from `source` and text fitted by `charsets`.
"""

__all__ = [
    "attributes",
    "charsets",
    "decoding",
    "limits",
    "loading",
    "parser",
    "pixels",
    "source",
    "tags",
    "values",
    "writing",
]
