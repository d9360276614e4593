"""How every Numba kernel is compiled: once, cached on disk, and free of the GIL."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compiles a function with Numba.

    Sums may be reordered and fused so that loops vectorise; NaN and infinity keep their rules.
    The cache watches only the file of the function that was called, so a kernel must call no
    kernel of another module.
    """
    fastmath = {"contract", "reassoc"}
    compiler = numba.njit(cache=True, nogil=True, fastmath=fastmath, error_model="numpy")
    return cast(Function, compiler(function))


def exact_kernel(function: Function) -> Function:
    """Like `kernel`, but each sum is done as written, so it rounds as another program's does."""
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))
