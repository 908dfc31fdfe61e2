"""The threads and the storage that one fit or prediction works with."""

import mmap
import shutil
import sys
import threading
import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from itertools import count, product
from math import prod
from pathlib import Path
from threading import Lock
from typing import Any, TypeVar
from uuid import uuid4
from weakref import WeakSet

import numpy as np
from numpy.typing import DTypeLike, NDArray
from threadpoolctl import threadpool_limits

from vicinal.atomic import scratch_folder
from vicinal.lattice.cluster import Cluster
from vicinal.lattice.geometry import Box, Shape, bounding_box, extent, moved, starts, tiles
from vicinal.progress import report

# For each thread. Mapped pages count as resident memory, and each file holds a descriptor.
_MAPPED_BYTES = 48 * 2**20
_MAPPED_FILES = 48
_recent = threading.local()
_maps = WeakSet[mmap.mmap]()  # of all threads
_BLOCK = (4, 32, 32)  # small, since a block of a coarse grid stands for much of the image
T = TypeVar("T")
R = TypeVar("R")

MEMORY = 512 * 2**20  # bytes of whole-lattice arrays to hold before spilling to disk
_SET_ASIDE = 2**26  # bytes
_SMALL = 2**12  # an array of fewer bytes isn't worth a file


class _Recent(dict[Any, NDArray]):
    size = 0


def _most_maps() -> int:
    """Leave most of the files that the process may open, only 256 on a Mac, to everything else."""
    if sys.platform == "win32":
        return sys.maxsize
    import resource

    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return sys.maxsize if limit == resource.RLIM_INFINITY else limit // 3


def unmap() -> None:
    """Let go of this thread's chunks, so that their files can be removed."""
    vars(_recent).clear()


class ChunkedArray:
    """It is written a whole chunk at a time, and read in any box.

    A chunk's file appears whole or not at all. So writers on several machines can't collide, one
    may die or repeat its work, and a later run can tell what is done.
    """

    def __init__(self, folder: Path, shape: Shape, dtype: DTypeLike, chunks: Shape) -> None:
        self.folder, self.shape, self.dtype, self.chunks = folder, shape, np.dtype(dtype), chunks
        self.ndim, self._key = len(shape), uuid4().int
        folder.mkdir(parents=True, exist_ok=True)

    def _sides(self, box: Any) -> list[range]:
        return [range(*side.indices(n)) for side, n in zip(box, self.shape, strict=True)]

    def _chunk(self, corner: Shape) -> tuple[Path, Shape]:
        shape = tuple(
            min(n, end - at) for at, n, end in zip(corner, self.chunks, self.shape, strict=True)
        )
        return self.folder / "-".join(map(str, corner)), shape

    def _mapped(self, corner: Shape) -> NDArray:
        """Return a chunk. Each thread keeps a few mapped, since the next tile reads them too."""
        recent = vars(_recent).setdefault("chunks", _Recent())
        values = recent.pop((self._key, corner), None)
        if values is None:
            path, shape = self._chunk(corner)
            with path.open("rb", buffering=0) as file:
                mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            _maps.add(mapped)
            stored, most = np.frombuffer(mapped, self.dtype), _most_maps()
            values = np.broadcast_to(stored, shape) if len(stored) == 1 else stored.reshape(shape)
            recent.size += values.nbytes
            while recent and (
                recent.size > _MAPPED_BYTES or len(recent) >= _MAPPED_FILES or len(_maps) > most
            ):
                recent.size -= recent.pop(next(iter(recent))).nbytes
        recent[self._key, corner] = values
        return values

    def has(self, box: Any) -> bool:
        """Tell whether the chunk that fills this box is stored."""
        path, shape = self._chunk(tuple(side.start for side in self._sides(box)))
        sizes = self.dtype.itemsize, prod(shape) * self.dtype.itemsize
        return path.exists() and path.stat().st_size in sizes

    def __setitem__(self, box: Any, values: NDArray) -> None:
        path, shape = self._chunk(tuple(side.start for side in self._sides(box)))
        values = np.ascontiguousarray(values, self.dtype).reshape(shape)
        # Masks and labels are often one value throughout, which is then all that is stored.
        if self.dtype.kind != "f" and values.min() == values.max():
            values = values.ravel()[:1]
        # Scratch needs no folder for its drafts, which would cost more than the writing.
        draft = path.with_name(f"{uuid4().hex}.draft")
        try:
            draft.write_bytes(values.data)
        except OSError as error:
            draft.unlink(missing_ok=True)
            error.filename = str(path)  # tells which disk is full
            raise
        draft.replace(path)

    def __getitem__(self, box: Any) -> NDArray:
        sides = self._sides(box)
        out = np.empty([len(side) for side in sides], self.dtype)
        for overlaps in product(*map(_overlaps, sides, self.chunks)):
            corner, inside, outside = zip(*overlaps, strict=True)
            out[outside] = self._mapped(corner)[inside]
        return out


def _overlaps(side: range, chunk: int) -> Iterator[tuple[int, slice, slice]]:
    """Along one axis, yield each chunk's start, and the shared part in it and in the side."""
    for start in range(side.start - side.start % chunk, side.stop, chunk):
        low, high = max(side.start, start), min(side.stop, start + chunk)
        yield start, slice(low - start, high - start), slice(low - side.start, high - side.start)


class OnDemand:
    """Fills the empty ``values`` (count, z, y, x) with what ``compute`` gives for a box."""

    def __init__(self, values: NDArray, compute: Callable[[Box], NDArray]) -> None:
        self._values, self._compute, self._lock = values, compute, Lock()
        self._shape: Shape = values.shape[1:]
        self._is_done = np.zeros(-(-np.array(self._shape) // _BLOCK), bool)

    def __getitem__(self, index: tuple[Any, ...]) -> NDArray:
        blocks = tuple(
            slice(side.start // step, -(-side.stop // step))
            for side, step in zip(index[1:], _BLOCK, strict=True)
        )
        with self._lock:
            if len(missing := np.argwhere(~self._is_done[blocks])):
                self._fill(bounding_box(missing + [side.start for side in blocks]))
        return self._values[index]

    def _fill(self, blocks: Box) -> None:
        box = tuple(
            slice(side.start * step, min(side.stop * step, length))
            for side, step, length in zip(blocks, _BLOCK, self._shape, strict=True)
        )
        for tile in tiles(extent(box)):
            own = moved(tile, starts(box))
            self._values[:, *own] = self._compute(own)
        self._is_done[blocks] = True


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
        passing = ChunkedArray(self._scratch_path(), shape, dtype, chunks)
        weakref.finalize(passing, shutil.rmtree, passing.folder, ignore_errors=True)
        return passing

    def set_aside(self, array: NDArray) -> Callable[[], NDArray]:
        """Return what gives the array back, once. Until then, a large one waits on the disk."""
        if array.nbytes < _SET_ASIDE:
            return lambda: array
        path, shape, dtype = self._scratch_path(), array.shape, array.dtype
        try:
            path.write_bytes(np.ascontiguousarray(array).data)
        except OSError:  # With a full disk, memory is the lesser trouble.
            path.unlink(missing_ok=True)
            return lambda: array
        return partial(_taken_back, path, shape, dtype)

    def _scratch_path(self) -> Path:
        with self._lock:
            if self._scratch is None:
                self._scratch = self._cleanup.enter_context(scratch_folder(self.folder))
            return self._scratch / str(next(self._names))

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


def _taken_back(path: Path, shape: Shape, dtype: DTypeLike) -> NDArray:
    array = np.fromfile(path, dtype).reshape(shape)
    path.unlink()
    return array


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
