"""Exact inference on chains.

A labeling's score is the sum of ``scores`` (n_rows, n_classes) at its labels and of ``transitions``
(previous, next) between them. ``bounds`` are the first row of each chain, then the number of rows.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from vicinal.kernels.compile import kernel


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
