"""Tree ensembles on byte taps.

A tree is its splits in pre-order, each with the number of leaves under its left child; leaves are
numbered from left to right. ``starts[t]`` is tree t's first split, and since a tree has one more
leaf than splits, its first leaf is ``starts[t] + t``.
"""

import numpy as np
from numpy.typing import NDArray

from vicinal.kernels.compile import at, inline, kernel
from vicinal.kernels.taps import BLOCK, gather_block, new_block
from vicinal.kernels.vectors import FLIP, LANES, route

ROUTED_LEAVES = 256  # a leaf's number must fit a byte; larger trees are walked


@kernel
def first_leaves(starts: NDArray, left_leaves: NDArray) -> NDArray:
    """Return each split's first leaf within its tree; -1 shows that the splits form no tree."""
    first = np.full(len(left_leaves), -1, np.int64)
    size = np.zeros(len(left_leaves), np.int64)
    for tree in range(len(starts) - 1):
        start, stop = starts[tree], starts[tree + 1]
        if stop > start:
            first[start], size[start] = 0, stop - start + 1
        for split in range(start, stop):
            left = left_leaves[split]
            if left < 1 or left >= size[split]:
                first[split] = -1
                return first
            if left > 1:
                first[split + 1], size[split + 1] = first[split], left
            if size[split] - left > 1:
                first[split + left], size[split + left] = first[split] + left, size[split] - left
    return first


@inline
def _walk(block: NDArray, lane: int, splits: NDArray, lefts: NDArray, start: int, stop: int) -> int:
    split, leaf, size = start, 0, stop - start + 1
    while size > 1:
        left = lefts[at(split)]
        if block[at(splits[at(split), 0] + lane)] ^ FLIP > (splits[at(split), 1] & 255) ^ FLIP:
            split, leaf, size = split + left, leaf + left, size - left
        else:
            split, size = split + 1, left
    return leaf


@kernel
def forest_scores(
    buffer: NDArray,
    taps: NDArray,
    shape: tuple[int, int, int],
    starts: NDArray,
    splits: NDArray,
    left_leaves: NDArray,
    values: NDArray,
    out: NDArray,
) -> None:
    """Sum trees of any size with ``values`` (n_leaves, width) into ``out`` (n_outputs, n).

    Trees take turns at the outputs, ``width`` of them at a time.
    """
    n_outputs, n = out.shape
    width = values.shape[1]
    block, wanted = new_block(len(taps)), np.arange(len(taps))
    routed = np.empty(BLOCK, np.uint8)
    leaves = np.empty(BLOCK, np.int64)
    sums = np.empty((BLOCK, n_outputs))
    for first in range(0, n, BLOCK):
        count = min(BLOCK, n - first)
        gather_block(buffer, taps, wanted, shape, first, count, block)
        sums[:] = 0.0
        for tree in range(len(starts) - 1):
            start, stop = starts[tree], starts[tree + 1]
            if stop - start < ROUTED_LEAVES:
                for lane in range(0, count, LANES):
                    route(routed, lane, block, lane, splits, start, stop)
                for i in range(count):
                    leaves[i] = routed[i]
            else:
                for i in range(count):
                    leaves[i] = _walk(block, i, splits, left_leaves, start, stop)
            output = tree * width % n_outputs
            for k in range(width):
                for i in range(count):
                    sums[i, at(output + k)] += values[at(start + tree + leaves[i]), k]
        for output in range(n_outputs):
            for i in range(count):
                out[output, at(first + i)] = sums[i, output]
