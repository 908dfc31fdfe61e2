"""Grows gradient-boosted trees on columns of bytes.

A tree chooses its splits on a sample of the rows, drawn by the size of their gradients, and then
takes its leaves' values from all rows. A node tries one random threshold in each column, so it
needs no histograms, only masked sums. Those are whole numbers, which add up alike on any machine.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.kernels.compile import at, inline, kernel
from vicinal.kernels.extra_trees import in_preorder
from vicinal.kernels.vectors import GROUP, LEVELS, SHARED, sum_above

# The table by column (n_columns, n); the same by row, in groups of columns (n_groups, n, GROUP);
# and for each place in those groups its column, and that one's lowest and highest threshold.
Table = tuple[NDArray, NDArray, NDArray]


class TreeSettings(NamedTuple):
    """A tree chooses its splits on about this many ``rows``, and has up to this many ``leaves``.

    A node draws its thresholds from its own rows if it ``is_local``, and else from all. It then
    tries all thresholds of its ``searched`` best columns. ``penalty`` is on the squares of the
    leaves' values, ``curvature`` multiplies the Hessians, and ``rate`` the values. A tree that
    grows ``by_level`` has the shape that `route_by_level` needs.
    """

    rows: int
    leaves: int
    is_local: bool
    searched: int
    penalty: float
    curvature: float
    rate: float
    by_level: bool = False


_TOTAL = 2.0**29  # what a sample's gradients and Hessians are scaled to add up to
_CERTAIN = 2**16  # a chance of 1
_LARGEST_STEP = 3.0  # of a leaf, before the learning rate


@inline
def _random_below(state: NDArray, limit: int) -> int:
    state[0] = state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return int(np.int64(state[0] >> np.uint64(33))) * limit >> 31


@inline
def _draw(
    slopes: NDArray, size: int, state: NDArray, order: NDArray, drawn: NDArray
) -> tuple[int, float]:
    """Put up to ``size`` rows in ``order``, and their weighted ``slopes`` in ``drawn`` (n, 2).

    Return their number, and the factor that made those whole numbers.
    """
    n, total = slopes.shape[1], 0
    for i in range(n):
        total += int((abs(slopes[0, i]) + slopes[1, i]) * np.float32(2**20))
    scale = _TOTAL * 2**20 / (total + n)
    rate = np.float32(size * _CERTAIN * 2.0**20 / (total + n))
    chances = np.empty(n, np.int32)
    for i in range(n):
        chances[i] = min((abs(slopes[0, i]) + slopes[1, i]) * rate, np.float32(_CERTAIN))
    # A row is drawn whenever the running sum of the chances passes a whole number.
    passed = _random_below(state, _CERTAIN)
    for i in range(n):
        order[at(passed >> 16)] = i
        passed += chances[i]
    for place in range(passed >> 16):
        row = order[place]
        factor = scale * _CERTAIN / chances[row]
        drawn[row, 0], drawn[row, 1] = slopes[0, row] * factor, slopes[1, row] * factor
    return passed >> 16, scale


@inline
def _gain(gradient: float, hessian: float, totals: NDArray, penalty: float) -> float:
    """Return what it gains to split off these sums from a node's ``totals``."""
    if hessian <= 0 or hessian >= totals[1]:
        return 0.0
    right = gradient**2 / (hessian + penalty)
    left = (totals[0] - gradient) ** 2 / (totals[1] - hessian + penalty)
    return left + right - totals[0] ** 2 / (totals[1] + penalty)


@inline
def _best_threshold(
    column: NDArray, rows: NDArray, slopes: NDArray, totals: NDArray, penalty: float
) -> tuple[float, int]:
    """Try every threshold of a ``column`` on its ``rows``. Return the best one's gain, and it."""
    sums = np.zeros((256, 2))
    for row in rows:
        sums[column[row], 0] += slopes[row, 0]
        sums[column[row], 1] += slopes[row, 1]
    best = gradient = hessian = 0.0
    threshold = above = 0
    for value in range(255, -1, -1):
        if sums[value, 1] > 0 or sums[value, 0] != 0:
            gain = _gain(gradient, hessian, totals, penalty)
            if gain > best:
                best, threshold = gain, (value + above - 1) // 2
            gradient += sums[value, 0]
            hessian += sums[value, 1]
            above = value
    return best, threshold


@inline
def _try_thresholds(
    table: Table,
    groups: NDArray,
    rows: NDArray,
    drawn: NDArray,
    penalty: float,
    is_local: bool,
    state: NDArray,
    thresholds: NDArray,
    gains: NDArray,
) -> NDArray:
    """Draw a node's ``thresholds`` in the groups' columns, and note their ``gains``.

    Return the node's gradient and Hessian.
    """
    _, grouped, places = table
    gradient = hessian = 0
    for own in rows:
        gradient, hessian = gradient + drawn[own, 0], hessian + drawn[own, 1]
    totals, sums = np.array([float(gradient), float(hessian)]), np.empty((2, GROUP), np.int32)
    for rank in range(len(groups)):
        group, first = groups[rank], rank * GROUP
        for k in range(GROUP):
            # The threshold is at a random row's value, which goes to a random side.
            luck = _random_below(state, 2 * len(rows))
            row = int(rows[luck >> 1]) if is_local else _random_below(state, grouped.shape[1])
            value = grouped[group, row, k] - (luck & 1)
            thresholds[first + k] = min(max(value, places[group, k, 1]), places[group, k, 2])
        sum_above(sums, grouped[group], thresholds[first:], drawn, rows, len(rows))
        for k in range(GROUP):
            gains[first + k] = _gain(float(sums[0, k]), float(sums[1, k]), totals, penalty)
    return totals


@inline
def _keep_best_columns(gains: NDArray) -> None:
    """Of ``gains`` (n_nodes, n_columns), clear all but the `SHARED` columns that serve best."""
    best, is_kept = np.zeros(len(gains)), np.zeros(gains.shape[1], np.bool_)
    for _ in range(SHARED):
        most, chosen = 0.0, 0
        for place in range(gains.shape[1]):
            more = 0.0
            for node in range(len(gains)):
                more += max(gains[node, place] - best[node], 0.0)
            if more > most:
                most, chosen = more, place
        is_kept[chosen] = True
        for node in range(len(gains)):
            best[node] = max(best[node], gains[node, chosen])
    for node in range(len(gains)):
        for place in range(gains.shape[1]):
            gains[node, place] = gains[node, place] if is_kept[place] else -1.0


@inline
def _best_split(
    table: Table,
    groups: NDArray,
    rows: NDArray,
    drawn: NDArray,
    totals: NDArray,
    penalty: float,
    searched: int,
    thresholds: NDArray,
    gains: NDArray,
) -> tuple[float, int, int]:
    """Return the gain, the column and the threshold, from what `_try_thresholds` found."""
    columns, _, places = table
    best = 0.0, 0, 0
    for _ in range(max(searched, 1)):
        place = 0
        for other in range(len(gains)):
            place = other if gains[other] > gains[place] else place
        rank, k = divmod(place, GROUP)
        gain, column, threshold = gains[place], places[groups[rank], k, 0], int(thresholds[place])
        if searched and gain >= 0:
            gain, threshold = _best_threshold(columns[column], rows, drawn, totals, penalty)
        if gain > best[0]:
            best = gain, column, threshold
        gains[place] = -1.0
    return best


@inline
def _partition(rows: NDArray, column: NDArray, threshold: int, spare: NDArray) -> int:
    """Move the rows that go left to the front, and count them. Both sides keep their order."""
    left = right = 0
    for place in range(len(rows)):
        row = rows[place]
        rows[at(left)], spare[at(right)] = row, row
        goes_right = column[row] > threshold
        left, right = left + 1 - goes_right, right + goes_right
    for place in range(right):
        rows[at(left + place)] = spare[place]
    return left


@inline
def _add_leaves(
    columns: NDArray, nodes: NDArray, slopes: NDArray, penalty: float, rate: float, margins: NDArray
) -> NDArray:
    """Take a Newton step in each leaf, and add it to its rows' ``margins``. Return the steps."""
    count, n = nodes.shape[1], len(margins)
    reached = np.zeros(n, np.uint8)
    for node in range(count):
        if nodes[0, node] >= 0:
            column, threshold = columns[nodes[1, node]], np.uint8(nodes[2, node])
            here, left, right = (
                np.uint8(node),
                np.uint8(nodes[0, node]),
                np.uint8(nodes[0, node] + 1),
            )
            for i in range(n):
                child = right if column[i] > threshold else left
                reached[i] = child if reached[i] == here else reached[i]
    # Neighbors share a leaf, and would wait for each other if they also shared a sum.
    sums = np.zeros((count, 4, 2), np.float32)
    for i in range(n):
        sums[reached[i], at(i & 3), 0] += slopes[0, i]
        sums[reached[i], at(i & 3), 1] += slopes[1, i]
    values = np.empty((count, 1))
    for node in range(count):
        gradient, hessian = 0.0, penalty
        for part in range(4):
            gradient, hessian = gradient + sums[node, part, 0], hessian + sums[node, part, 1]
        values[node, 0] = rate * min(max(-gradient / hessian, -_LARGEST_STEP), _LARGEST_STEP)
    for i in range(n):
        margins[i] += values[reached[i], 0]
    return values


@kernel
def add_tree(
    table: Table,
    groups: NDArray,
    probabilities: NDArray,
    codes: NDArray,
    code: int,
    weights: NDArray,
    margins: NDArray,
    settings: TreeSettings,
    state: NDArray,
) -> tuple[NDArray, NDArray]:
    """Grow a tree for the class ``code``, whose ``probabilities`` (n,) its ``margins`` (n,) gave.

    It sees these ``groups`` of columns. The margins and the random ``state`` are updated, and the
    result is that of `in_preorder`.
    """
    size, leaves, is_local, searched, penalty, curvature, rate, by_level = settings
    n, most, factor = len(codes), 2 * leaves - 1, np.float32(curvature)
    slopes = np.empty((2, n), np.float32)  # each row's gradient and Hessian
    for i in range(n):
        chance = probabilities[i]
        slopes[0, i] = weights[i] * (chance - np.float32(codes[i] == code))
        slopes[1, i] = weights[i] * chance * (np.float32(1) - chance) * factor
    order, spare = np.empty(n + 1, np.uint32), np.empty(n, np.uint32)
    drawn = np.empty((n, 2), np.int32)
    nodes, gains = np.full((3, most), -1), np.zeros(most)
    start, stop = np.zeros(most, np.int64), np.zeros(most, np.int64)
    stop[0], scale = _draw(slopes, size, state, order, drawn)
    thresholds = np.empty((most, len(groups) * GROUP), np.uint8)
    tried, totals = np.zeros(thresholds.shape), np.empty((most, 2))
    scored, count, depth = 0, 1, 0
    while scored < count < most and not (by_level and depth == LEVELS):
        for node in range(scored, count):
            rows = order[start[node] : stop[node]]
            if len(rows) > 1:
                totals[node, 0], totals[node, 1] = _try_thresholds(
                    table,
                    groups,
                    rows,
                    drawn,
                    penalty * scale,
                    is_local,
                    state,
                    thresholds[node],
                    tried[node],
                )
        if by_level:
            _keep_best_columns(tried[scored:count])
        for node in range(scored, count):
            rows = order[start[node] : stop[node]]
            if len(rows) > 1:
                gains[node], nodes[1, node], nodes[2, node] = _best_split(
                    table,
                    groups,
                    rows,
                    drawn,
                    totals[node],
                    penalty * scale,
                    searched,
                    thresholds[node],
                    tried[node],
                )
        scored, depth = count, depth + 1
        # Split the leaf that gains most, or else the whole level.
        for _ in range(leaves if by_level else 1):
            parent = 0
            for node in range(scored):
                parent = node if gains[node] > gains[parent] else parent
            if gains[parent] <= 0 or count == most:
                break
            rows, column = order[start[parent] : stop[parent]], table[0][nodes[1, parent]]
            middle = start[parent] + _partition(rows, column, nodes[2, parent], spare)
            start[count], stop[count] = start[parent], middle
            start[count + 1], stop[count + 1] = middle, stop[parent]
            nodes[0, parent], gains[parent], count = count, 0, count + 2
    grown = nodes[:, :count]
    return in_preorder(grown, _add_leaves(table[0], grown, slopes, penalty, rate, margins))


@kernel
def best_stump(columns: NDArray, slopes: NDArray) -> tuple[float, int, int]:
    """Try every threshold of the ``columns`` (n_columns, n), for gradients and Hessians (n, 2).

    Return the best one's gain, its column, and it.
    """
    rows, totals, best = np.arange(len(slopes)), np.zeros(2), (0.0, 0, 0)
    for row in rows:
        totals[0], totals[1] = totals[0] + slopes[row, 0], totals[1] + slopes[row, 1]
    for column in range(len(columns)):
        gain, threshold = _best_threshold(columns[column], rows, slopes, totals, 0.0)
        if gain > best[0]:
            best = gain, column, threshold
    return best
