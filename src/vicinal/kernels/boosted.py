"""Boosted trees of up to 32 leaves, whose values are whole numbers that registers look up.

The trees are laid out as in `vicinal.kernels.forest`, and take turns at the outputs, a round at a
time. ``tables`` (n_outputs, n_words, n_rounds, 2, 32) has the bytes of their values' 16-bit words.
"""

import numpy as np
from numpy.typing import NDArray

from vicinal.kernels.compile import at, kernel
from vicinal.kernels.taps import BLOCK, PITCH, gather_block, new_block
from vicinal.kernels.vectors import CHUNK, LANES, PICKED, pick_rows, route, sum_leaves

_TREES_AT_ONCE = 64

# The trees' starts, splits and tables, and what one step of a value is worth.
Trees = tuple[NDArray, NDArray, NDArray, float]


@kernel
def _sum_rounds(
    block: NDArray, count: int, trees: Trees, first: int, stop: int, base: NDArray
) -> NDArray:
    """Return ``base`` plus the rounds ``first:stop``, (n_outputs, BLOCK), for a gathered block."""
    starts, splits, tables, unit = trees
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
