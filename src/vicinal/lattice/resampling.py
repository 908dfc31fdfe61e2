"""Values on one lattice, brought to another that spans the same extent with more or fewer samples.

A sample's sources and weights depend only on its index, and are summed in one order, so tiled
equals whole.
"""

from collections.abc import Callable
from itertools import product
from math import ceil, prod

import numpy as np
from numpy.typing import NDArray

from vicinal.lattice import geometry
from vicinal.lattice.fields import ALL, Field
from vicinal.lattice.geometry import Box, Shape, extent, moved, starts, tiles

Read = Callable[[Box], NDArray]
# Along one axis: each new sample's sources (k, n), and their weights.
_Sources = tuple[NDArray, NDArray]


def _linear(side: slice, old: int, new: int) -> _Sources:
    centers = (np.arange(side.start, side.stop) + 0.5) * old / new - 0.5
    below = np.floor(centers)
    if old == new:
        return below[None].astype(np.intp), np.ones((1, len(below)), np.float32)
    indices = np.clip([below, below + 1], 0, old - 1).astype(np.intp)
    return indices, np.array([1 - (centers - below), centers - below], np.float32)


def _by_area(side: slice, old: int, new: int) -> _Sources:
    """Average all that a new sample covers, as a camera's larger pixel would."""
    if old <= new:
        return _linear(side, old, new)
    # In units of which an old sample has `new` and a new one `old`, all borders are whole numbers.
    begins = np.arange(side.start, side.stop, dtype=np.int64) * old
    indices = begins // new + np.arange(ceil(old / new) + (old % new > 0))[:, None]
    shared = np.minimum(begins + old, (indices + 1) * new) - np.maximum(begins, indices * new)
    return np.minimum(indices, old - 1), (np.maximum(shared, 0) / old).astype(np.float32)


def _nearest(side: slice, old: int, new: int) -> _Sources:
    indices = (2 * np.arange(side.start, side.stop, dtype=np.int64)[None] + 1) * old // (2 * new)
    return indices, np.ones(indices.shape, np.float32)


def _resampled(
    sources_of: Callable[[slice, int, int], _Sources],
    combine: Callable[[NDArray, list[_Sources]], NDArray],
    read: Read,
    old: Shape,
    new: Shape,
    box: Box,
) -> NDArray:
    """Work in pieces, since a box may cover hundreds of times as many old samples."""
    shrinking = prod(max(before / after, 1) for before, after in zip(old, new, strict=True))
    out = None
    for piece in tiles(extent(box), ceil(2 * geometry.TILE_SAMPLES / shrinking)):
        sources = list(map(sources_of, moved(piece, starts(box)), old, new))
        around = tuple(slice(int(at.min()), int(at.max()) + 1) for at, _ in sources)
        values = combine(read(around), [(at - at.min(), weights) for at, weights in sources])
        if values.shape[1:] == extent(box):
            return values
        if out is None:
            empty = np.ma.empty if np.ma.isMA(values) else np.empty
            out = empty((len(values), *extent(box)), values.dtype)
        out[ALL, *piece] = values
    assert out is not None
    return out


def _weighted(values: NDArray, sources: list[_Sources]) -> NDArray:
    for axis, (indices, weights) in enumerate(sources, 1):
        if len(indices) > 1:
            along = weights.reshape(*weights.shape, *[1] * (3 - axis))
            total = values.take(indices[0], axis) * along[0]
            for at, weight in zip(indices[1:], along[1:], strict=True):
                total += values.take(at, axis) * weight
            values = total
    return values


def _mean_of_known(values: NDArray, sources: list[_Sources]) -> NDArray:
    missing = np.isnan(values)
    if not missing.any():
        return _weighted(values, sources)
    total, known, unknown = (
        _weighted(each.astype(np.float32, copy=False), sources)
        for each in (np.where(missing, 0, values), ~missing, missing)
    )
    with np.errstate(invalid="ignore"):
        return np.where(unknown > 0, total / known, total)


def _picked(values: NDArray, sources: list[_Sources]) -> NDArray:
    return values[ALL, *np.ix_(*(indices[0] for indices, _ in sources))]


def _commonest(values: NDArray, sources: list[_Sources]) -> NDArray:
    corners = []
    for (z, a), (y, b), (x, c) in product(*(zip(*each, strict=True) for each in sources)):
        labels = values[:, z[:, None, None], y[:, None], x]
        corners.append((labels, a[:, None, None] * b[:, None] * c * (labels >= 0)))
    best, most = corners[0][0], np.zeros(corners[0][0].shape, np.float32)
    for labels, _ in corners:
        votes = sum(weights * (others == labels) for others, weights in corners)
        best, most = np.where(votes > most, labels, best), np.maximum(votes, most)
    return best


def interpolated(read: Read, old: Shape, new: Shape, box: Box) -> NDArray:
    """Return floats in a ``box`` of the ``new`` lattice. NaN is left out, unless all is NaN."""
    return _resampled(_by_area, _mean_of_known, read, old, new, box)


def nearest(read: Read, old: Shape, new: Shape, box: Box) -> NDArray:
    """Like `interpolated`, for values of any type. A masked array stays masked."""
    return _resampled(_nearest, _picked, read, old, new, box)


def voted(read: Read, old: Shape, new: Shape, box: Box) -> NDArray:
    """Like `nearest`, for labels, but with smooth outlines. Negative ones have no vote."""
    return _resampled(_linear, _commonest, read, old, new, box)


class Resampled(Field):
    """A field on a lattice of another ``shape``, by one of the functions above."""

    def __init__(
        self, field: Field, shape: Shape, method: Callable[[Read, Shape, Shape, Box], NDArray]
    ) -> None:
        super().__init__(field.count, shape, [field], field.dtype)
        self.method = method

    def read(self, box: Box) -> NDArray:
        (field,) = self.inputs
        return self.method(field.read, field.shape, self.shape, box)
