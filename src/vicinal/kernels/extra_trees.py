"""Grows one extremely randomized tree on rows of bytes.

Every column gets one random threshold at a node, and all of them are scored in one pass over the
node's rows, which the compiler vectorizes along a row.
"""

import numpy as np
from numpy.typing import NDArray

from vicinal.kernels.compile import inline, kernel

f32 = np.float32


@inline
def _best_split(
    rows: NDArray, codes: NDArray, weights: NDArray, own: NDArray, luck: NDArray, totals: NDArray
) -> tuple[float, int, int]:
    """Return the Gini gain, column and threshold for the rows ``own``, and fill in ``totals``."""
    n_columns = rows.shape[1]
    low, high = rows[own[0]].copy(), rows[own[0]].copy()
    for index in own:
        row = rows[index]
        totals[codes[index]] += weights[index]
        for column in range(n_columns):
            low[column] = min(low[column], row[column])
            high[column] = max(high[column], row[column])
    whole = squares = 0.0
    n_present = 0
    for total in totals:
        whole, squares = whole + total, squares + total * total
        n_present += total > 0
    if n_present < 2:
        return 0.0, 0, 0

    thresholds = low.copy()
    for column in range(n_columns):
        thresholds[column] += np.uint8(
            (luck[0, column] * np.int32(high[column] - low[column])) >> 8
        )
    right = np.zeros((len(totals), n_columns), f32)
    for index in own:
        row, weight, sums = rows[index], weights[index], right[codes[index]]
        for column in range(n_columns):
            sums[column] += weight if row[column] > thresholds[column] else f32(0)

    best, best_gain, best_is_offered = 0, 0.0, False
    for column in range(n_columns):
        is_offered = luck[1, column] == 1
        if thresholds[column] >= high[column] or is_offered < best_is_offered:
            continue
        size = left_squares = right_squares = 0.0
        for code in range(len(totals)):
            size += right[code, column]
            right_squares += right[code, column] ** 2
            left_squares += (totals[code] - right[code, column]) ** 2
        gain = right_squares / size + left_squares / max(whole - size, size * 1e-4)
        gain = max(gain - squares / whole, 1e-12)
        if gain > best_gain or is_offered > best_is_offered:
            best, best_gain, best_is_offered = column, gain, is_offered
    return best_gain, best, int(thresholds[best])


@inline
def in_preorder(nodes: NDArray, totals: NDArray) -> tuple[NDArray, NDArray]:
    """Reorder nodes whose left child, or -1, is ``nodes[0]``, and whose right one follows that."""
    count = len(totals)
    leaves = np.ones(count, np.int64)
    for node in range(count - 1, -1, -1):
        if nodes[0, node] >= 0:
            leaves[node] = leaves[nodes[0, node]] + leaves[nodes[0, node] + 1]
    splits, by_leaf = np.empty((3, count // 2), np.int64), np.empty((leaves[0], totals.shape[1]))
    first_split, first_leaf = np.zeros(count, np.int64), np.zeros(count, np.int64)
    for node in range(count):
        left, split, leaf = nodes[0, node], first_split[node], first_leaf[node]
        if left < 0:
            for code in range(totals.shape[1]):
                by_leaf[leaf, code] = totals[node, code]
            continue
        splits[0, split], splits[1, split] = leaves[left], nodes[1, node]
        splits[2, split] = nodes[2, node]
        first_split[left], first_split[left + 1] = split + 1, split + leaves[left]
        first_leaf[left], first_leaf[left + 1] = leaf, leaf + leaves[left]
    return splits, by_leaf


@kernel
def grow(
    rows: NDArray, codes: NDArray, weights: NDArray, n_classes: int, luck: NDArray
) -> tuple[NDArray, NDArray]:
    """Split the leaf that gains most, until there is a node for each of ``luck``.

    ``luck`` is bytes (n_nodes, 2, n_columns). Its first row places each threshold in its column's
    range. A column is offered where the second is 1, or if none of those varies.

    Returns the splits in pre-order, as (3, n_splits): their numbers of leaves to the left, their
    columns and their thresholds. Also returns the classes' weights in each leaf, from the left.
    """
    most, order = len(luck), np.arange(len(rows))
    nodes, totals = np.full((3, most), -1), np.zeros((most, n_classes))
    gains, start, stop = np.zeros(most), np.zeros(most, np.int64), np.zeros(most, np.int64)
    stop[0], scored, count = len(rows), 0, 1
    while True:
        for node in range(scored, count):
            own = order[start[node] : stop[node]]
            found = _best_split(rows, codes, weights, own, luck[node], totals[node])
            gains[node], nodes[1, node], nodes[2, node] = found
        parent, scored = 0, count
        for node in range(count):
            parent = node if gains[node] > gains[parent] else parent
        if gains[parent] <= 0 or count + 2 > most:
            return in_preorder(nodes[:, :count], totals[:count])
        middle = start[parent]
        for place in range(start[parent], stop[parent]):
            index = order[place]
            order[place], order[middle] = order[middle], index
            middle += rows[index, nodes[1, parent]] <= nodes[2, parent]
        start[count], stop[count] = start[parent], middle
        start[count + 1], stop[count + 1] = middle, stop[parent]
        nodes[0, parent], gains[parent], count = count, 0, count + 2
