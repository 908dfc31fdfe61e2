"""Logistic regression on many correlated columns, against shares of the classes."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax

_ITERATIONS = 40
_SPREAD = 3  # how much harder the parts of a row are held to their common weights


class Whitened:
    """Rows (n, n_columns) along their principal axes, where L-BFGS needs few steps.

    The axes learn nothing from labels, so all folds share them.
    """

    def __init__(self, rows: NDArray) -> None:
        rows = rows.astype(np.float32)
        self.center = rows.mean(axis=0)
        rows -= self.center
        if len(rows) < rows.shape[1]:
            _, roots, axes = np.linalg.svd(rows, full_matrices=False)
            self.variances, self.axes = roots**2 / len(rows), axes.T
        else:
            self.variances, self.axes = np.linalg.eigh(rows.T @ rows / len(rows))
        self.rows = rows @ self.axes

    def fit(self, rows: NDArray, shares: NDArray, penalty: float) -> NDArray:
        """Return weights (n_classes, n_parts, n_columns + 1), of which the last is the bias.

        ``shares`` (n_classes, n_parts, n) says how much of each class lies in each part of a row.
        """
        scale = (self.variances.clip(0) + 10 * penalty) ** -0.5
        columns = np.c_[self.rows[rows] * scale, np.ones(len(rows), np.float32)]
        stiffness, shares = penalty * np.append(scale**2, 0), shares[..., rows]
        shares = (shares / max(shares.sum(), 1e-9)).astype(np.float32)
        shape, totals = (*shares.shape[:2], columns.shape[1]), shares.sum(axis=0)

        def loss(flat: NDArray) -> tuple[float, NDArray]:
            weights = flat.reshape(shape)
            margins = weights.reshape(-1, shape[2]).astype(np.float32) @ columns.T
            logs = log_softmax(margins.reshape(shares.shape), axis=0)
            slopes = (np.exp(logs) * totals - shares).reshape(len(margins), -1) @ columns
            apart = weights - weights.mean(axis=1, keepdims=True)
            pull = stiffness * (weights + _SPREAD * apart) / shape[1]
            value = (pull * weights).sum() / 2 - (shares * logs).sum(dtype=float)
            return float(value), (slopes.reshape(shape) + pull).ravel()

        options = {"maxiter": _ITERATIONS}
        found = minimize(
            loss, np.zeros(np.prod(shape)), method="L-BFGS-B", jac=True, options=options
        )
        own = found.x.reshape(shape)
        weights = (own[..., :-1] * scale) @ self.axes.T
        return np.dstack([weights, own[..., -1] - weights @ self.center]).astype(np.float32)
