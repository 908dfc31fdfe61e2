"""Arrays that are held in chunks: in scratch files, or computed when they are first read."""

import mmap
import sys
import threading
from collections.abc import Callable, Iterator
from itertools import product
from math import prod
from pathlib import Path
from threading import Lock
from typing import Any
from uuid import uuid4
from weakref import WeakSet

import numpy as np
from numpy.typing import DTypeLike, NDArray

from vicinal.lattice.geometry import Box, Shape, bounding_box, extent, moved, starts, tiles

# For each thread. Mapped pages count as resident memory, and each file holds a descriptor.
_MAPPED_BYTES = 48 * 2**20
_MAPPED_FILES = 48
_recent = threading.local()
_maps = WeakSet[mmap.mmap]()  # of all threads
_BLOCK = (4, 32, 32)  # small, since a block of a coarse grid stands for much of the image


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
