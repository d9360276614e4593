"""Studies, stacks, volumes and masks, and what is done with them whatever the disease.

`read_study` turns files into a `Study`, `choose` picks one of its stacks, and `Stack.load` gives a
`Volume`. `__init__.pyi` lists the main names, each of which is imported when first used.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
