"""The science: what coread finds in a study, with no sockets, database or Celery.

Start with `contract`, which says what a pipeline is, and `findings`, which is what it returns.
`alt`, `cno`, `habitat`, `liver` and `skin` are the five that ship. Each has the same modules:

- `pipeline`: the class that the node loads.
- `selection`: chooses the inputs, from headers alone.
- `analysis`: reads the pixels and measures, through the algorithms in `method/`.
- `model`: applies a bundle.
- `report`: turns the analysis into `Findings`.
- `phantom`: writes a synthetic patient.
- `training/`: what `train`, `evaluate` and `score` need, and serving never does.

They build on `imaging`, `regions`, `texture`, `learning` and `phantoms`. `testing` checks them.
"""

import os

# ONNX Runtime reports to Microsoft unless this is set before its import; its API call is too late.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

__all__ = ["codes", "contract", "errors", "findings", "registry", "testing", "wording"]
