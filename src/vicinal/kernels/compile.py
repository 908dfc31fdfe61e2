"""How every kernel is compiled."""

import logging
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numba
from numba.core import event

from vicinal import progress

# An index that is known to be unsigned needs no wrap-around check, which would stop vectorization.
at: Any = numba.uintp
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}


class _Compiling(event.Listener):
    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith("vicinal."):
            progress.compiling()

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Compiling())


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    compiler = partial(numba.njit, function, nogil=True, **_OPTIONS)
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
    options: Any = _OPTIONS | {"forceinline": True, "no_cpython_wrapper": True}
    return numba.njit(function, **options)


@inline
def clamp(index: int, length: int) -> int:
    return min(max(index, 0), length - 1)
