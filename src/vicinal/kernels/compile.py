"""How every kernel is compiled."""

from collections.abc import Callable
from typing import Any

import numba

# An index that is known to be unsigned needs no wrap-around check, which would stop vectorization.
at: Any = numba.uintp


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    return numba.njit(nogil=True, cache=True, error_model="numpy")(function)


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    return numba.njit(forceinline=True, error_model="numpy")(function)


@inline
def clamp(index: int, length: int) -> int:
    return min(max(index, 0), length - 1)
