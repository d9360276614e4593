"""Image filters and radiomic features.

`extract_features` gives PyRadiomics' 3D features of a lesion, and `planar_features` the 2D texture
of a region on one slice. Each name loads when it is first used, so the features' names and settings
need no compiled code.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
