"""Clocks, peak memory and fresh processes."""

import os
import platform
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from time import perf_counter
from typing import Any, TypeVar

T = TypeVar("T")

_THREAD_VARIABLES = (
    "MKL_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


def timed(function: Callable[..., T], *arguments: Any) -> tuple[T, float]:
    """Return the result and the seconds that it took."""
    start = perf_counter()
    result = function(*arguments)
    return result, perf_counter() - start


def best_timed(
    function: Callable[..., T], *arguments: Any, repeats: int = 5, budget_seconds: float = 10
) -> tuple[T, float]:
    """Return the result and the best time of `repeats` calls, or of those begun within budget."""
    times: list[float] = []
    while True:
        result, seconds = timed(function, *arguments)
        times.append(seconds)
        if len(times) >= repeats or sum(times) >= budget_seconds:
            return result, min(times)
        del result  # Held during the next call, it would add to the peak memory.


def best_timed_on_each(
    function: Callable[[Any], T], inputs: Iterable[Any], budget_seconds: float = 8
) -> tuple[T, float]:
    """Return the first input's result, and the best time of the calls begun within budget."""
    inputs = iter(inputs)
    result, seconds = timed(function, next(inputs))
    times = [seconds]
    for each in inputs:
        if sum(times) >= budget_seconds:
            break
        times.append(timed(function, each)[1])
    return result, min(times)


def peak_memory_mb() -> float:
    """Return the most resident memory that this process has held, in 10⁶ bytes."""
    if sys.platform == "linux":
        # Linux's ru_maxrss starts at the parent's size; VmHWM doesn't.
        status = Path("/proc/self/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6
    if sys.platform == "win32":
        import psutil

        return psutil.Process().memory_info().peak_wset / 1e6
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def in_fresh_process(function: Callable[..., T], *arguments: Any, jobs: int) -> T:
    """Call `function` in a new interpreter whose native thread pools have `jobs` threads."""
    os.environ.update(dict.fromkeys(_THREAD_VARIABLES, str(jobs)))
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def processor_name() -> str:
    cpu_info = Path("/proc/cpuinfo")
    for line in cpu_info.read_text().splitlines() if cpu_info.exists() else ():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()
