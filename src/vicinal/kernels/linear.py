"""A linear classifier of a few dense columns and many sparse indicators.

``weights`` (n_rows, n_classes) has a row for each of the ``dense`` columns, and then those that
``picked`` numbers. A negative number picks none.
"""

import numpy as np
from numpy.typing import NDArray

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
