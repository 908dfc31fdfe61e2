"""Exact inference on chains.

A labeling's score is the sum of ``scores`` (n_rows, n_classes) at its labels and of ``transitions``
(previous, next) between them. ``bounds`` are the first row of each chain, then the number of rows.
"""

import numpy as np
from numpy.typing import NDArray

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


@kernel
def forward_backward(scores: NDArray, transitions: NDArray, bounds: NDArray) -> NDArray:
    """Return each row's marginals (n_rows, n_classes), if scores are log-probabilities."""
    before, after = scores.copy(), np.zeros_like(scores)
    for chain in range(len(bounds) - 1):
        first, last = bounds[chain], bounds[chain + 1] - 1
        for row in range(first + 1, last + 1):
            _add_message(before[row - 1], transitions, before[row])
        for row in range(last, first, -1):
            _add_message(after[row] + scores[row], transitions.T, after[row - 1])
    marginals = before + after
    for row in marginals:
        row[:] = np.exp(row - row.max())
        row /= row.sum()
    return marginals


@kernel
def _add_message(source: NDArray, transitions: NDArray, target: NDArray) -> None:
    """Add the logarithm of ``exp(source) @ exp(transitions)``, but for a constant."""
    top = source.max()
    for label in range(len(target)):
        total = 0.0
        for other in range(len(source)):
            total += np.exp(source[other] - top + transitions[other, label])
        target[label] += np.log(total)
