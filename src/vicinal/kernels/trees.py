"""Reading taps out of a tile's planes, and routing them through tree ensembles.

The planes lie one after another in a flat ``buffer``. A row of ``taps`` describes one column:
its plane's start in the buffer, the plane's extent (z, y, x), and where in the plane the tile's
first sample reads (z, y, x). Reads beyond the extent repeat the edge.

A tree is its splits in pre-order, each with the number of leaves under its left child; leaves are
numbered from left to right. ``starts[t]`` is tree t's first split, and since a tree has one more
leaf than splits, its first leaf is ``starts[t] + t``.

Boosted trees of up to 32 leaves have whole-number values, and take turns at the outputs, round by
round. ``tables`` (n_outputs, n_words, n_rounds, 2, 32) has the bytes of their values' 16-bit words.
"""

import numpy as np
from numpy.typing import NDArray

from vicinal.kernels.compile import at, clamp, inline, kernel
from vicinal.kernels.vectors import (
    CHUNK,
    FLIP,
    LANES,
    LEVELS,
    PICKED,
    SHARED,
    copy_chunk,
    fill_chunk,
    pick_rows,
    prefetch,
    route,
    route_by_level,
    sum_leaves,
)

BLOCK = 512  # samples whose taps are gathered at once; small enough to stay in cache
PITCH = BLOCK + 64  # room for a chunk's overrun, and no power of two, which would thrash the cache
ROUTED_LEAVES = 256  # a leaf's number must fit a byte; larger trees are walked
_TREES_AT_ONCE = 64

# The trees' starts, splits and tables, what one step of a value is worth, and `as_levels`.
Trees = tuple[NDArray, NDArray, NDArray, float, NDArray, NDArray]


@kernel
def gather_points(buffer: NDArray, taps: NDArray, points: NDArray) -> NDArray:
    """Return the columns (n_taps, n_points) at ``points`` (n_points, 3) of the tile."""
    out = np.empty((len(taps), len(points)), buffer.dtype)
    for tap in range(len(taps)):
        start, depth, height, width = taps[tap, 0], taps[tap, 1], taps[tap, 2], taps[tap, 3]
        dz, dy, dx = taps[tap, 4], taps[tap, 5], taps[tap, 6]
        for i in range(len(points)):
            row = clamp(points[i, 0] + dz, depth) * height + clamp(points[i, 1] + dy, height)
            out[tap, i] = buffer[at(start + row * width + clamp(points[i, 2] + dx, width))]
    return out


@kernel
def new_block(n_taps: int) -> NDArray:
    """Return room for `gather_block`, starting on a cache line."""
    block = np.zeros(max(n_taps, 1) * PITCH + 64, np.uint8)
    return block[-np.int64(block.ctypes.data) % 64 :]


@kernel
def gather_block(
    buffer: NDArray,
    taps: NDArray,
    wanted: NDArray,
    shape: tuple[int, ...],
    first: int,
    count: int,
    block: NDArray,
) -> None:
    """Copy the ``wanted`` byte taps of ``count`` samples in a row into ``block``, PITCH a tap."""
    done, ahead = 0, max(BLOCK // shape[2], 1)
    while done < count:
        row, x = divmod(first + done, shape[2])
        z, y = divmod(row, shape[1])
        run = min(count - done, shape[2] - x)
        for tap in wanted:
            depth, height, width = taps[tap, 1], taps[tap, 2], taps[tap, 3]
            line = clamp(z + taps[tap, 4], depth) * height + clamp(y + taps[tap, 5], height)
            source = taps[tap, 0] + line * width
            left = x + taps[tap, 6]
            to = tap * PITCH + done
            # Each part may overrun; the part after it overwrites that.
            i = 0
            before = min(max(-left, 0), run)
            while i < before:
                fill_chunk(block, to + i, buffer[at(source)])
                i += CHUNK
            i = before
            inside = min(max(width - left, 0), run)
            while i < inside:
                copy_chunk(block, to + i, buffer, source + left + i)
                # There are too many taps for the processor to foresee each one's next row.
                prefetch(buffer, source + left + i + ahead * width)
                i += CHUNK
            i = inside
            while i < run:
                fill_chunk(block, to + i, buffer[at(source + width - 1)])
                i += CHUNK
        done += run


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


@kernel
def as_levels(
    starts: NDArray, splits: NDArray, left_leaves: NDArray
) -> tuple[NDArray, NDArray, NDArray]:
    """Lay out those small trees that `route_by_level` can take.

    Return which they are, their levels, and for all trees the leaf (n_trees, 32) that each result
    of the routing stands for. A leaf above the last level sends all its samples to the left.
    """
    n_trees, n_paths = len(starts) - 1, 1 << LEVELS
    is_by_level = np.ones(n_trees, np.bool_)
    levels = np.full((n_trees, LEVELS, SHARED, 5), (255 ^ FLIP) * 0x01010101, np.uint32)
    leaves = np.empty((n_trees, n_paths), np.int64)
    for tree in range(n_trees):
        own, n_leaves = levels[tree], starts[tree + 1] - starts[tree] + 1
        for level in range(LEVELS):
            for k in range(SHARED):
                own[level, k, 4] = 0
        used = np.zeros(LEVELS, np.int64)
        for path in range(n_paths):
            split, leaf, size = starts[tree], 0, n_leaves
            for level in range(LEVELS):
                if size == 1:
                    break
                k = 0
                while k < used[level] and own[level, k, 4] != splits[split, 0]:
                    k += 1
                if k == SHARED:
                    break
                used[level], own[level, k, 4] = max(used[level], k + 1), splits[split, 0]
                word, byte = divmod(path >> (LEVELS - level), 4)
                own[level, k, word] ^= (own[level, k, word] ^ splits[split, 1]) & 255 << 8 * byte
                left = left_leaves[split]
                if path >> (LEVELS - 1 - level) & 1:
                    split, leaf, size = split + left, leaf + left, size - left
                else:
                    split, size = split + 1, left
            leaves[tree, path] = leaf
            is_by_level[tree] &= size == 1
        for path in range(0 if is_by_level[tree] else n_paths):
            leaves[tree, path] = min(path, n_leaves - 1)
    return is_by_level, levels, leaves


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


@kernel
def _sum_rounds(
    block: NDArray, count: int, trees: Trees, first: int, stop: int, base: NDArray
) -> NDArray:
    """Return ``base`` plus the rounds ``first:stop``, (n_outputs, BLOCK), for a gathered block."""
    starts, splits, tables, unit, is_by_level, levels = trees
    n_outputs, n_words, n_rounds = tables.shape[:3]
    leaves = np.empty(_TREES_AT_ONCE * LANES, np.uint8)
    by_byte = np.empty((2, LANES), np.uint16)
    sums = np.zeros((n_outputs, BLOCK))
    for lane in range(0, count, LANES):
        for output in range(n_outputs):
            for done in range(first, stop, _TREES_AT_ONCE):
                at_once = min(_TREES_AT_ONCE, stop - done)
                for k in range(at_once):
                    t = (done + k) * n_outputs + output
                    if is_by_level[t]:
                        route_by_level(leaves, k * LANES, block, lane, levels, t)
                    else:
                        route(leaves, k * LANES, block, lane, splits, starts[t], starts[t + 1])
                for word in range(n_words):
                    table, worth = (output * n_words + word) * n_rounds + done, 1 << 16 * word
                    for i in range(0, LANES, CHUNK):
                        sum_leaves(by_byte, i, leaves, i, tables, table, at_once)
                    for i in range(LANES):
                        total = np.int32(by_byte[0, i] + 256 * by_byte[1, i])
                        sums[output, at(lane + i)] += np.float64(worth) * total
    for output in range(n_outputs):
        lowest = base[output]
        for i in range(count):
            sums[output, i] = sums[output, i] * unit + lowest
    return sums


@kernel
def boosted_scores(
    buffer: NDArray,
    taps: NDArray,
    shape: tuple[int, int, int],
    trees: Trees,
    early: int,
    tap_sets: tuple[NDArray, NDArray],
    bases: NDArray,
    bars: tuple[float, float],
    stretches: tuple[float, float],
) -> NDArray:
    """Return the margins (n_outputs, n).

    A single output may stop after ``early`` rounds where it is beyond one of the ``bars``, and is
    then multiplied by that side's stretch. The other samples queue up for the late rounds, so that
    those still fill the vectors. ``tap_sets`` has the early rounds' taps and all others, and
    ``bases`` (2, n_outputs) what each part starts from.
    """
    n_outputs, n_rounds = trees[2].shape[0], trees[2].shape[2]
    n, none = shape[0] * shape[1] * shape[2], np.int64(0)
    out = np.empty((n_outputs, n))
    block, queue = new_block(len(taps)), new_block(len(taps))
    is_open, picks = np.empty(BLOCK, np.uint8), np.zeros(PICKED, np.uint8)
    places, queued = np.empty(BLOCK, np.int64), none
    for first in range(0, n, BLOCK):
        count = min(BLOCK, n - first)
        gather_block(buffer, taps, tap_sets[0], shape, first, count, block)
        margins = _sum_rounds(block, count, trees, none, early, bases[0])
        for i in range(count if early < n_rounds else 0):
            is_low, is_high = margins[0, i] <= bars[0], margins[0, i] >= bars[1]
            is_open[i] = is_low == is_high
            margins[0, i] *= stretches[0] if is_low else stretches[1] if is_high else 1.0
        for output in range(n_outputs):
            for i in range(count):
                out[output, at(first + i)] = margins[output, i]
        is_gathered = False
        for lane in range(0, count if early < n_rounds else 0, PICKED):
            found = 0
            for i in range(min(PICKED, count - lane)):
                picks[at(found)] = i
                found += is_open[at(lane + i)]
            if found:
                if not is_gathered:
                    gather_block(buffer, taps, tap_sets[1], shape, first, count, block)
                    is_gathered = True
                pick_rows(queue, queued, block, lane, picks, PITCH, len(taps))
                for i in range(found):
                    places[at(queued + i)] = first + lane + picks[i]
                queued += found
            if queued > BLOCK - PICKED or first + lane + PICKED >= n:
                late = _sum_rounds(queue, queued, trees, early, n_rounds, bases[1])
                for i in range(queued):
                    out[0, at(places[i])] += late[0, i]
                queued = none
    return out
