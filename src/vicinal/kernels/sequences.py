"""Loops for sequences: a linear classifier of sparse indicators, and inference on chains.

``weights`` (n_rows, n_classes) has a row for each of the ``dense`` columns, and then those that
``picked`` numbers. A negative number picks none.

A labeling's score is the sum of ``scores`` (n_rows, n_classes) at its labels and of ``transitions``
(previous, next) between them. ``bounds`` are the first row of each chain, then the number of rows.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from vicinal.kernels.compile import kernel

f32 = np.float32


@kernel
def margins(weights: NDArray, dense: NDArray, picked: NDArray) -> NDArray:
    """Return (n, n_classes) from ``dense`` (n, n_columns) and ``picked`` (n, n_picks)."""
    out = np.zeros((len(dense), weights.shape[1]), f32)
    for i in range(len(dense)):
        for j in range(dense.shape[1]):
            for k in range(weights.shape[1]):
                out[i, k] += weights[j, k] * dense[i, j]
        for row in picked[i]:
            if row >= 0:
                for k in range(weights.shape[1]):
                    out[i, k] += weights[row, k]
    return out


@kernel
def descend(
    dense: NDArray,
    picked: NDArray,
    codes: NDArray,
    importance: NDArray,
    visits: NDArray,
    steps: NDArray,
    n_classes: int,
) -> NDArray:
    """Lower the log loss by AdaGrad over the samples in ``visits``, and average the iterates.

    Each row of the weights has its own of the ``steps``. Rare indicators stay near zero, so it
    needs no penalty, and a pass costs no more than one of L-BFGS's many gradients.
    """
    n_dense = dense.shape[1]
    weights = np.zeros((len(steps), n_classes), f32)
    lag = np.zeros_like(weights)  # of the mean iterate behind the last
    energy = np.full(len(steps), 1e-2, f32)
    slope = np.empty(n_classes, f32)
    for time, i in enumerate(visits):
        slope[:] = margins(weights, dense[i : i + 1], picked[i : i + 1])[0]
        top, total = slope.max(), f32(0)
        for k in range(n_classes):
            slope[k] = np.exp(slope[k] - top)
            total += slope[k]
        squares, elapsed = f32(0), f32(time / len(visits))
        for k in range(n_classes):
            slope[k] = (slope[k] / total - (k == codes[i])) * importance[i]
            squares += slope[k] * slope[k]
        if squares < 1e-6:
            continue
        for j in range(n_dense + picked.shape[1]):
            row, value = (j, dense[i, j]) if j < n_dense else (picked[i, j - n_dense], f32(1))
            if row >= 0:
                energy[row] += squares * value * value
                step = steps[row] * value / np.sqrt(energy[row])
                for k in range(n_classes):
                    weights[row, k] -= step * slope[k]
                    lag[row, k] -= step * slope[k] * elapsed
    weights -= lag
    return weights


@kernel
def viterbi(scores: NDArray, transitions: NDArray, bounds: NDArray) -> NDArray:
    """Return the labeling (n_rows,) of the highest score."""
    n_rows, n_classes = scores.shape
    best, came_from = scores.copy(), np.zeros((n_rows, n_classes), np.uint8)
    path = np.empty(n_rows, np.int64)
    for chain in range(len(bounds) - 1):
        first, last = bounds[chain], bounds[chain + 1] - 1
        for row in range(first + 1, last + 1):
            for label in range(n_classes):
                top = -np.inf
                for previous in range(n_classes):
                    score = best[row - 1, previous] + transitions[previous, label]
                    if score > top:
                        top, came_from[row, label] = score, previous
                best[row, label] += top
        path[last] = best[last].argmax()
        for row in range(last, first, -1):
            path[row - 1] = came_from[row, path[row]]
    return path


def forward_backward(scores: NDArray, transitions: NDArray, bounds: NDArray) -> NDArray:
    """Return each row's marginals (n_rows, n_classes), if scores are log-probabilities."""
    factors = np.exp(transitions - transitions.max())
    before = _forward(scores.copy(), factors, bounds)
    after = _forward(scores[::-1].copy(), factors.T.copy(), len(scores) - bounds[::-1])[::-1]
    return softmax(before + after - scores, axis=1)


@kernel
def _forward(totals: NDArray, factors: NDArray, bounds: NDArray) -> NDArray:
    """Add to each score the log of the sum over the paths that lead there, but for a constant."""
    n_classes = totals.shape[1]
    odds = np.empty(n_classes)
    for chain in range(len(bounds) - 1):
        for row in range(bounds[chain] + 1, bounds[chain + 1]):
            top = totals[row - 1].max()
            for previous in range(n_classes):
                odds[previous] = np.exp(totals[row - 1, previous] - top)
            for label in range(n_classes):
                total = 0.0
                for previous in range(n_classes):
                    total += odds[previous] * factors[previous, label]
                totals[row, label] += np.log(total)
    return totals
