"""Times work without the compiling that its first run sets off."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter

from numba.core.event import install_timer


class Stopwatch:
    """Adds up ``seconds``, less those in which Numba compiles kernels or loads them from disk."""

    def __init__(self) -> None:
        self.seconds = 0.0

    @contextmanager
    def running(self) -> Iterator[None]:
        compiling: list[float] = []
        start = perf_counter()
        with install_timer("numba:compiler_lock", compiling.append):
            yield
        self.seconds += perf_counter() - start - sum(compiling)
