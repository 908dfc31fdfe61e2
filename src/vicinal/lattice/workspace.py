"""The threads and the storage that one fit or prediction works with."""

import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from itertools import count
from math import prod
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import DTypeLike, NDArray
from threadpoolctl import threadpool_limits

from vicinal._progress import report

T = TypeVar("T")
R = TypeVar("R")

MEMORY = 512 * 2**20  # bytes of whole-lattice arrays to hold before spilling to disk
_SMALL = 2**12  # an array of fewer bytes isn't worth a file


class _DiskArray:
    """An array in a scratch file, mapped only during an access so that it never stays resident."""

    def __init__(self, path: Path, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self.path, self.shape, self.dtype = path, shape, np.dtype(dtype)
        with path.open("wb") as file:
            file.truncate(prod(shape) * self.dtype.itemsize)
        weakref.finalize(self, path.unlink, missing_ok=True)

    def __getitem__(self, index: Any) -> NDArray:
        return np.array(np.memmap(self.path, self.dtype, "r", shape=self.shape)[index])

    def __setitem__(self, index: Any, values: NDArray) -> None:
        np.memmap(self.path, self.dtype, "r+", shape=self.shape)[index] = values


class Workspace:
    """One thread pool, and arrays that live in memory while they fit and on disk after that."""

    def __init__(self, threads: int, cleanup: ExitStack) -> None:
        self.threads = threads
        self._cleanup = cleanup
        self._in_worker = threading.local()
        self._lock = threading.RLock()  # a finalizer may fire while it is held
        self._free = MEMORY
        self._scratch: Path | None = None
        self._names = count()
        self._pool = ThreadPoolExecutor(threads, "vicinal", self._mark_worker)

    @property
    def spilled(self) -> bool:
        """Whether some array is in a scratch file, and so ends with this workspace."""
        return self._scratch is not None

    def _mark_worker(self) -> None:
        self._in_worker.marked = True

    def map(self, function: Callable[[T], R], items: Sequence[T], task: str = "") -> list[R]:
        """Apply ``function`` on the pool, or right here when called from the pool."""
        nested = hasattr(self._in_worker, "marked")
        serial = nested or self.threads == 1 or len(items) == 1
        return _collect((map if serial else self._pool.map)(function, items), len(items), task)

    def map_lattices(
        self, function: Callable[[T], R], items: Sequence[T], tiled: bool, task: str = ""
    ) -> list[R]:
        """Like `map`; but ``tiled`` lattices go one at a time and leave the pool to their tiles."""
        if tiled:
            return _collect(map(function, items), len(items), task)
        return self.map(function, items, task)

    def in_memory(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray | None:
        """Return an empty array for an optional cache, or None if memory is running short."""
        return self._allocate(shape, dtype, reserve=MEMORY // 4)

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> Any:
        array = self._allocate(shape, dtype, reserve=0)
        if array is not None:
            return array
        if prod(shape) * np.dtype(dtype).itemsize < _SMALL:
            return np.empty(shape, dtype)
        with self._lock:
            if self._scratch is None:
                folder = TemporaryDirectory(prefix="vicinal-")
                self._scratch = Path(self._cleanup.enter_context(folder))
            return _DiskArray(self._scratch / str(next(self._names)), shape, dtype)

    def _allocate(self, shape: tuple[int, ...], dtype: DTypeLike, reserve: int) -> NDArray | None:
        size = prod(shape) * np.dtype(dtype).itemsize
        with self._lock:
            if size > self._free - reserve:
                return None
            self._free -= size
        array = np.empty(shape, dtype)
        weakref.finalize(array, self._release, size)
        return array

    def _release(self, size: int) -> None:
        with self._lock:
            self._free += size

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)


def _collect(results: Iterator[R], total: int, task: str) -> list[R]:
    done: list[R] = []
    if task:
        report(task, 0, total)
    for result in results:
        done.append(result)
        if task:
            report(task, len(done), total)
    return done


@contextmanager
def workspace(n_jobs: int | None) -> Iterator[Workspace]:
    """Open a workspace with ``n_jobs`` threads; None means all cores."""
    with ExitStack() as cleanup:
        work = Workspace(effective_n_jobs(-1 if n_jobs is None else n_jobs), cleanup)
        try:
            yield work
        finally:
            work.close()


@contextmanager
def single_threaded_libraries(needed: bool = True) -> Iterator[None]:
    """Keep BLAS and OpenMP from starting threads of their own inside the pool's."""
    with threadpool_limits(1) if needed else nullcontext():
        yield
