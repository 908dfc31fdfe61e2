"""Tree ensembles on byte taps.

A tree is its splits in pre-order, each with the number of leaves under its left child; leaves are
numbered from left to right. ``starts[t]`` is tree t's first split, and since a tree has one more
leaf than splits, its first leaf is ``starts[t] + t``.
"""

import numpy as np
from numpy.typing import NDArray

from vicinal.kernels.compile import at, inline, kernel
from vicinal.kernels.taps import BLOCK, PITCH, gather_block
from vicinal.kernels.vectors import LANES, route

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
        if block[at(splits[at(split), 0] + lane)] > splits[at(split), 1] & 255:
            split, leaf, size = split + left, leaf + left, size - left
        else:
            split, size = split + 1, left
    return leaf


@kernel
def boosted_scores(
    buffer: NDArray,
    taps: NDArray,
    shape: tuple[int, int, int],
    starts: NDArray,
    splits: NDArray,
    values: NDArray,
    out: NDArray,
) -> None:
    """Sum small trees with one value a leaf into ``out`` (n_outputs, n); trees take turns."""
    n_outputs, n = out.shape
    n_trees = len(starts) - 1
    block = np.zeros(max(len(taps), 1) * PITCH, np.uint8)
    leaves = np.empty(4 * LANES, np.uint8)
    sums = np.empty(LANES)
    for first in range(0, n, BLOCK):
        count = min(BLOCK, n - first)
        gather_block(buffer, taps, shape, first, count, block)
        for lane in range(0, count, LANES):
            for output in range(n_outputs):
                sums[:] = 0.0
                tree = output
                # Four trees to a pass over the sums: the look-ups, not the adds, set the pace.
                while tree + 3 * n_outputs < n_trees:
                    for k in range(4):
                        t = tree + k * n_outputs
                        route(leaves, k * LANES, block, lane, splits, starts[t], starts[t + 1])
                    a = starts[tree] + tree
                    b = starts[tree + n_outputs] + tree + n_outputs
                    c = starts[tree + 2 * n_outputs] + tree + 2 * n_outputs
                    d = starts[tree + 3 * n_outputs] + tree + 3 * n_outputs
                    for i in range(LANES):
                        sums[i] += (
                            values[at(a + leaves[i])] + values[at(b + leaves[LANES + i])]
                        ) + (
                            values[at(c + leaves[2 * LANES + i])]
                            + values[at(d + leaves[3 * LANES + i])]
                        )
                    tree += 4 * n_outputs
                while tree < n_trees:
                    route(leaves, 0, block, lane, splits, starts[tree], starts[tree + 1])
                    a = starts[tree] + tree
                    for i in range(LANES):
                        sums[i] += values[at(a + leaves[i])]
                    tree += n_outputs
                for i in range(min(LANES, count - lane)):
                    out[output, at(first + lane + i)] = sums[i]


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
    block = np.zeros(max(len(taps), 1) * PITCH, np.uint8)
    routed = np.empty(BLOCK, np.uint8)
    leaves = np.empty(BLOCK, np.int64)
    sums = np.empty((BLOCK, n_outputs))
    for first in range(0, n, BLOCK):
        count = min(BLOCK, n - first)
        gather_block(buffer, taps, shape, first, count, block)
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
