"""Keeps numerical libraries from starting threads."""

import os


def use_one_thread() -> None:
    """Limit numerical libraries to one thread. Call it before NumPy is imported.

    Jobs already run side by side, and a fork after such threads have started can deadlock.
    """
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.setdefault(name, "1")
