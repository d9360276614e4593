"""What a radiologist dictates about a lesion: its diameters, its place and its change.

Start with `sized`. `pictures` shows where each number was measured, and `follow_up` compares with
the prior. Each name loads when it is first used.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
