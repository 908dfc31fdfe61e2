"""The threads and the storage that one fit or prediction works with."""

import shutil
import threading
import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from itertools import count
from math import prod
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray
from threadpoolctl import threadpool_limits

from vicinal.atomic import scratch_folder
from vicinal.lattice.chunks import ChunkedArray, unmap
from vicinal.lattice.cluster import Cluster
from vicinal.lattice.geometry import Shape, extent, tiles
from vicinal.progress import report

T = TypeVar("T")
R = TypeVar("R")

MEMORY = 512 * 2**20  # bytes of whole-lattice arrays to hold before spilling to disk
_SMALL = 2**12  # an array of fewer bytes isn't worth a file


class Workspace:
    """One thread pool, and arrays that live in ``memory`` while they fit and on disk after that.

    Attributes
    ----------
    folder
        Where scratch files go. Arrays that have a name are left there for a later run to finish,
        under ``scope``; removing it is up to the caller. Without it, all goes to a temporary one.
    cluster
        What runs the passes over a lattice. With one, every array is on disk, where it can reach.
    table_cells
        The most values that a fit's table of samples may hold, if memory is limited.
    """

    def __init__(
        self,
        threads: int,
        cleanup: ExitStack,
        memory: int | None = None,
        folder: Path | None = None,
        cluster: Cluster | None = None,
    ) -> None:
        self.threads, self.folder, self.cluster = threads, folder, cluster
        self.scope = ""
        self._cleanup = cleanup
        self._in_worker = threading.local()
        self._lock = threading.RLock()  # a finalizer may fire while it is held
        self.memory = self._free = 0 if cluster else MEMORY if memory is None else memory
        self.table_cells: int | None = None
        self._scratch: Path | None = None
        self._names = count()
        self.on_demand = False  # whether cached fields are computed only where they are read
        self._made: dict[Hashable, Any] = {}
        self._pool = ThreadPoolExecutor(threads, "vicinal", self._mark_worker)

    @property
    def spilled(self) -> bool:
        """Whether some array may be in a scratch file, which doesn't last."""
        return self._scratch is not None or self.folder is not None

    def replan(self, threads: int, memory: int, table_cells: int) -> None:
        """Share out the memory anew, between two passes."""
        self._pool.shutdown()
        self._pool = ThreadPoolExecutor(threads, "vicinal", self._mark_worker)
        with self._lock:
            self._free += memory - self.memory
        self.threads, self.memory, self.table_cells = threads, memory, table_cells

    def _mark_worker(self) -> None:
        self._in_worker.marked = True

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """Return what ``make`` gives, which is cached by ``key`` for all lattices of this job."""
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]

    def map(
        self,
        function: Callable[[T], R],
        items: Sequence[T],
        task: str = "",
        *,
        in_turn: bool = False,
        remote: bool = False,
    ) -> list[R]:
        """Apply ``function`` on the pool, or right here when called from the pool.

        Items that go ``in_turn`` leave the pool to their own tiles. ``remote`` work runs on the
        cluster if there is one, so it may write only to scratch arrays. Progress is reported under
        the name ``task``.
        """
        in_turn = in_turn or self.threads == 1 or len(items) == 1
        results: Iterator[R]
        if remote and self.cluster is not None:
            results = self.cluster.map(function, items)
        elif in_turn or hasattr(self._in_worker, "marked"):
            results = map(function, items)
        else:
            results = self._pool.map(function, items)
        done: list[R] = []
        if task:
            report(task, 0, len(items))
        for result in results:
            done.append(result)
            if task:
                report(task, len(done), len(items))
        return done

    def in_memory(self, shape: Shape, dtype: DTypeLike) -> NDArray | None:
        """Return an empty array for an optional cache, or None if memory is running short."""
        return self._allocate(shape, dtype, reserve=self.memory // 4)

    def empty(
        self, shape: Shape, dtype: DTypeLike, chunks: Shape | None = None, name: str = ""
    ) -> Any:
        """Return an array to write in whole ``chunks``; by default (count, z, y, x) in tiles.

        One with a ``name`` may already hold chunks from an earlier run.
        """
        chunks = chunks or (shape[0], *extent(tiles(shape[1:])[0]))
        lasting = None
        if self.folder is not None and name:
            lasting = self.folder / self.scope / f"{name} {'x'.join(map(str, chunks))}"
        if lasting is None or not lasting.exists():
            array = self._allocate(shape, dtype, reserve=0)
            if array is not None:
                return array
            if prod(shape) * np.dtype(dtype).itemsize < _SMALL and self.cluster is None:
                return np.empty(shape, dtype)
        if lasting is not None:
            return ChunkedArray(lasting, shape, dtype, chunks)
        with self._lock:
            if self._scratch is None:
                self._scratch = self._cleanup.enter_context(scratch_folder(self.folder))
            passing = ChunkedArray(self._scratch / str(next(self._names)), shape, dtype, chunks)
        weakref.finalize(passing, shutil.rmtree, passing.folder, ignore_errors=True)
        return passing

    def _allocate(self, shape: Shape, dtype: DTypeLike, reserve: int) -> NDArray | None:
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
        unmap()


@contextmanager
def workspace(
    threads: int,
    memory: int | None = None,
    folder: Path | None = None,
    cluster: Cluster | None = None,
) -> Iterator[Workspace]:
    if folder is not None:
        for left_over in folder.glob("vicinal-*"):  # by a run that was killed
            shutil.rmtree(left_over)
        if cluster is not None:
            cluster.check(folder)
    with ExitStack() as cleanup:
        work = Workspace(threads, cleanup, memory, folder, cluster)
        try:
            yield work
        finally:
            work.close()


@contextmanager
def single_threaded_libraries(needed: bool = True) -> Iterator[None]:
    """Keep BLAS and OpenMP from starting threads of their own inside the pool's."""
    with threadpool_limits(1) if needed else nullcontext():
        yield
