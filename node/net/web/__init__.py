"""DICOMweb: QIDO-RS and WADO-RS in `archive`, and STOW-RS in `store`.

Both rest on the HTTP `client`, as `fhir` does, and on `multipart`, which the receiver uses too.
"""

__all__ = ["archive", "client", "fhir", "multipart", "store"]
