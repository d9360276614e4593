"""How every Numba kernel is compiled: once, cached on disk, and free of the GIL."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])


class _QuickCache(FunctionCache):  # type: ignore[misc]
    """Numba's own sets up the whole compiler first, which is a tenth of a command's time."""

    def load_overload(self, sig: object, target_context: object) -> object:
        rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)


def kernel(function: Function) -> Function:
    """Sums may be reordered and fused so that loops vectorise; NaN and infinity keep their rules.

    The cache watches only the file of the function that was called, so a kernel must call no
    kernel of another module.
    """
    compiler = numba.njit(
        nogil=True,
        fastmath={"contract", "reassoc"},
        error_model="numpy",
        no_cfunc_wrapper=True,
    )
    compiled = compiler(function)
    compiled._cache = _QuickCache(function)
    return cast(Function, compiled)
