"""coread from Python: `analyze`, `features`, `train`, `evaluate` and `score`.

Each runs the code of the command of its name. Bad input raises `InputError`. For research use; not
a medical device.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
