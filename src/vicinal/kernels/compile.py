"""How every kernel is compiled."""

import logging
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numba

# An index that is known to be unsigned needs no wrap-around check, which would stop vectorization.
at: Any = numba.uintp


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    compiler = partial(numba.njit, function, nogil=True, error_model="numpy")
    try:
        return compiler(cache=True)
    except RuntimeError:  # no folder is writable, as in a read-only container
        _say_uncached()
        return compiler()


@cache
def _say_uncached() -> None:
    logging.getLogger("vicinal").warning(
        "Vicinal has nowhere to keep its compiled code, so every run compiles it again. "
        "To start faster, set NUMBA_CACHE_DIR to a folder that you can write in."
    )


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    return numba.njit(forceinline=True, error_model="numpy")(function)


@inline
def clamp(index: int, length: int) -> int:
    return min(max(index, 0), length - 1)
