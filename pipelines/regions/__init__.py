"""Outlines and viewer marks, turned into one mask for each lesion.

A pipeline's `select` calls `find_lesions`, which reads only headers, and its `run` calls
`outline_lesions`. Below them, `readers` parses the files, `geometry` fills and resamples outlines,
and `growing` segments a lesion from a mark. Each name loads when it is first used.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
