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
def _settle(margins: NDArray, bars: NDArray, stretches: NDArray, is_open: NDArray) -> None:
    """Stretch the ``margins`` of each sample whose best class leads by its bar. Mark the others."""
    implied = len(bars) - len(margins)  # of two classes, the first has the margin 0
    top, second = np.full(BLOCK, 0.0 if implied else -np.inf), np.full(BLOCK, -np.inf)
    bar, stretch = np.full(BLOCK, bars[0]), np.full(BLOCK, stretches[0])
    for output in range(len(margins)):
        own_bar, own_stretch = bars[output + implied], stretches[output + implied]
        for i in range(BLOCK):
            margin, best = margins[output, i], top[i]
            wins = margin > best
            loser = best if wins else margin
            second[i] = loser if loser > second[i] else second[i]
            top[i] = margin if wins else best
            bar[i] = own_bar if wins else bar[i]
            stretch[i] = own_stretch if wins else stretch[i]
    for i in range(BLOCK):
        is_open[i] = top[i] - second[i] < bar[i]
    for output in range(len(margins)):
        for i in range(BLOCK):
            margins[output, i] *= 1.0 if is_open[i] else stretch[i]


@kernel
def boosted_scores(
    buffer: NDArray,
    taps: NDArray,
    shape: tuple[int, int, int],
    trees: Trees,
    early: int,
    tap_sets: tuple[NDArray, NDArray],
    bases: NDArray,
    bars: NDArray,
    stretches: NDArray,
) -> NDArray:
    """Return the margins (n_outputs, n). Samples that are sure after ``early`` rounds stop there.

    The others queue up for the late rounds, so that those still fill the vectors. ``tap_sets`` has
    the early rounds' taps and all others, and ``bases`` (2, n_outputs) what each part starts from.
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
        if early < n_rounds:
            _settle(margins, bars, stretches, is_open)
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
                for output in range(n_outputs):
                    for i in range(queued):
                        out[output, at(places[i])] += late[output, i]
                queued = none
    return out
