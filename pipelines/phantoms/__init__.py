"""Synthetic studies, for demonstrations and tests.

Paint a volume with `ellipsoid` and `paint`, write it as DICOM with `PhantomStudy`, and add its
outlines or marks with the `write_` functions. Each name loads when it is first used.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
