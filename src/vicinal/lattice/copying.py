"""Copying an array that is slow to read, such as a compressed file's, to where it is quick."""

from math import prod
from typing import Any

import numpy as np

from vicinal.lattice.chunks import ChunkedArray
from vicinal.lattice.geometry import Shape, grid_of_boxes
from vicinal.lattice.workspace import Workspace

_SLAB_BYTES = 2**23


def is_dask(array: Any) -> bool:
    return hasattr(array, "__dask_graph__") and hasattr(array, "rechunk")


def is_masked(array: Any) -> bool:
    return np.ma.isMA(array._meta if is_dask(array) else array[(slice(0, 1),) * len(array.shape)])


def local_copy(array: Any, work: Workspace, name: str) -> Any:
    """Return the array in memory or in scratch files, having read each part of it once."""
    is_here = isinstance(array, np.ndarray)
    if is_here and work.cluster is None:
        return array
    masked = is_masked(array)
    dtype = np.result_type(array.dtype, np.float32) if masked else np.dtype(array.dtype)
    chunks = _slab(array)
    copy = work.empty(tuple(array.shape), dtype, chunks, name)
    boxes = grid_of_boxes(array.shape, chunks)
    if isinstance(copy, ChunkedArray):
        boxes = [box for box in boxes if not copy.has(box)]

    def plain(piece: Any) -> Any:
        return np.ma.filled(piece.astype(dtype), np.nan) if masked else piece

    def write(box: tuple[slice, ...]) -> None:
        copy[box] = plain(array[box])

    if is_dask(array):
        blocks = array.rechunk(chunks).map_blocks(plain, meta=np.empty((0,) * len(chunks), dtype))
        scheduler = work.cluster.client if work.cluster else "threads"
        blocks.store(copy, lock=False, scheduler=scheduler, num_workers=work.threads)
    else:
        (work.map if is_here else work.spread)(write, boxes, "Reading" * (len(boxes) > 4))
    return copy


def _slab(array: Any) -> Shape:
    """Grow the array's own chunk, from its last axis on, since that is how files are laid out."""
    own = getattr(array, "chunksize", None) or getattr(array, "chunks", None)
    sides = np.minimum(own or [1] * len(array.shape), array.shape).tolist()
    most = _SLAB_BYTES // np.dtype(array.dtype).itemsize
    for axis in reversed(range(len(sides))):
        sides[axis] = min(sides[axis] * max(most // prod(sides), 1), array.shape[axis])
    while prod(sides) > 4 * most:
        longest = int(np.argmax(sides))
        sides[longest] = -(-sides[longest] // 2)
    return tuple(sides)
