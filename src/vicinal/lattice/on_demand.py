"""An array whose blocks are computed when they are first read."""

from collections.abc import Callable
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.lattice.geometry import Box, Shape, bounding_box, extent, tiles

_BLOCK = (4, 32, 32)  # small, since a block of a coarse grid stands for much of the image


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
            moved = tuple(
                slice(side.start + around.start, side.stop + around.start)
                for side, around in zip(tile, box, strict=True)
            )
            self._values[:, *moved] = self._compute(moved)
        self._is_done[blocks] = True
