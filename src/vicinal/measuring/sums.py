"""What is added up over an object's samples. Tiles' sums merge, so no object has to fit in memory.

Samples are taken in runs along x, whose moments have a closed form.
"""

from collections.abc import Sequence
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.lattice.geometry import Box, Shape, extent, starts
from vicinal.measuring.grid import Grid

# A name and any indices, such as ("moment", 0, 1), and a value for each object or run.
Sums = dict[Any, NDArray]

# The lines along which a perimeter is crossed, as steps (y, x).
DIRECTIONS = ((0, 1), (1, 1), (1, 0), (1, -1))
_MERGERS: dict[str, np.ufunc] = {
    "object": np.maximum,
    "class": np.maximum,
    "border": np.logical_or,
    "min": np.fmin,
    "max": np.fmax,
}


def tile_sums(
    ringed: NDArray,
    classes: NDArray,
    channels: Sequence[NDArray],
    box: Box,
    shape: Shape,
    grid: Grid,
) -> Sums:
    """Sum over a ``box``, whose numbers (z, y, x) are ``ringed`` by one more sample in y and x."""
    numbers = np.ascontiguousarray(ringed[:, 1:-1, 1:-1])
    is_first = np.ones(numbers.shape, bool)
    is_first[..., 1:] = numbers[..., 1:] != numbers[..., :-1]
    inside = numbers != 0
    firsts = np.flatnonzero(is_first)
    is_object = inside.ravel()[firsts]
    firsts, lengths = firsts[is_object], np.diff(firsts, append=numbers.size)[is_object]
    offsets, at = np.cumsum(lengths) - lengths, np.unravel_index(firsts, extent(box))

    runs: Sums = {"object": numbers[at], "class": classes[at], "size": lengths}
    corners = (np.column_stack(at) + starts(box))[:, -grid.ndim :]
    runs |= _places(corners, lengths, shape[-grid.ndim :], grid)
    if grid.ndim == 2:
        _, height, width = numbers.shape
        for index, (y, x) in enumerate(DIRECTIONS):
            enters = numbers != ringed[:, 1 - y : 1 - y + height, 1 - x : 1 - x + width]
            runs["entries", index] = np.add.reduceat(enters[inside], offsets, dtype=np.int64)
    for index, channel in enumerate(channels):
        values = np.ma.filled(channel[inside].astype(float), np.nan)
        runs["min", index] = np.fmin.reduceat(values, offsets)
        runs["max", index] = np.fmax.reduceat(values, offsets)
        is_missing = np.isnan(values)
        values[is_missing] = 0
        runs["count", index] = lengths - np.add.reduceat(is_missing, offsets, dtype=np.int64)
        runs["sum", index] = np.add.reduceat(values, offsets)
        runs["squares", index] = np.add.reduceat(values * values, offsets)
    return merged([runs])


def _places(corners: NDArray, lengths: NDArray, shape: Shape, grid: Grid) -> Sums:
    last = grid.ndim - 1
    middles = corners.astype(float)
    middles[:, last] += (lengths - 1) / 2
    at_edge = ((corners == 0) | (corners + 1 == shape)).any(axis=1)
    runs: Sums = {"border": at_edge | (corners[:, last] + lengths == shape[last])}
    if grid.globe is not None:
        runs["extent"] = lengths * grid.sample_sizes(middles)
    for axis in range(grid.ndim):
        runs["moment", axis] = lengths * middles[:, axis]
    for first, second in combinations_with_replacement(range(grid.ndim), 2):
        runs["moment", first, second] = runs["moment", first] * middles[:, second]
    runs["moment", last, last] += lengths * (lengths**2.0 - 1) / 12
    return runs


def merged(parts: Sequence[Sums]) -> Sums:
    """Return one value for each object, in the order of their numbers. It empties the ``parts``."""
    numbers = np.concatenate([part["object"] for part in parts])
    order = np.argsort(numbers, kind="stable")
    firsts = np.unique(numbers[order], return_index=True)[1]
    sums = {}
    for key in list(parts[0]):
        merger = _MERGERS.get(key if isinstance(key, str) else key[0], np.add)
        values = np.concatenate([part.pop(key) for part in parts])
        sums[key] = merger.reduceat(values[order], firsts)
    return sums
