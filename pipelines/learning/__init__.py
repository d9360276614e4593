"""What every trainable pipeline shares: cohorts, model bundles, resampling, metrics and reports.

Start with `CohortTrainer`.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
