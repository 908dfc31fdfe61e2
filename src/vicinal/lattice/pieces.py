"""A field that is computed in fixed pieces, for functions whose last digits depend on the shape."""

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np
from numpy.typing import DTypeLike, NDArray

from vicinal.lattice.fields import ALL, Field
from vicinal.lattice.geometry import Box, Shape, extent, within


class Pieces(Field):
    """``compute`` gives the values in each box of a grid of ``size``, which starts at the origin.

    Any other box is cut from those, so store it before reading it by tiles.
    """

    def __init__(
        self,
        compute: Callable[[Box], NDArray],
        count: int,
        shape: Shape,
        size: Shape,
        inputs: Sequence[Field],
        dtype: DTypeLike = np.float32,
    ) -> None:
        super().__init__(count, shape, inputs, dtype)
        self.compute, self.size = compute, size

    def tiles(self) -> list[Box]:
        return self._touching(tuple(slice(0, length) for length in self.shape))

    def read(self, box: Box) -> NDArray:
        out = np.empty((self.count, *extent(box)), self.dtype)
        for piece in self._touching(box):
            both = overlap(piece, box)
            out[ALL, *within(both, box)] = self.compute(piece)[ALL, *within(both, piece)]
        return out

    def _touching(self, box: Box) -> list[Box]:
        sides = [
            [slice(at, min(at + step, end)) for at in range(s.start // step * step, s.stop, step)]
            for s, step, end in zip(box, self.size, self.shape, strict=True)
        ]
        return list(product(*sides))


def overlap(first: Box, second: Box) -> Box:
    pairs = zip(first, second, strict=True)
    return tuple(slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in pairs)
