"""From scores to probabilities to decisions, on arrays (n_classes, n)."""

import numpy as np
from numpy.typing import NDArray

from vicinal.kernels.compile import inline, kernel

f32 = np.float32


@inline
def _exp_of_negative(x: float) -> float:
    # A short series, squared eight times. Unlike the C library's exp, it vectorizes.
    t = max(x, -60.0) / 256.0
    y = 1.0 + t * (1.0 + t * (0.5 + t * (1.0 / 6.0 + t * (1.0 / 24.0 + t * (1.0 / 120.0)))))
    for _ in range(8):
        y *= y
    return y


@kernel
def sigmoid(margins: NDArray) -> NDArray:
    """Return both classes' probabilities (2, n) for ``margins`` (n,)."""
    out = np.empty((2, len(margins)), f32)
    for i in range(len(margins)):
        odds = _exp_of_negative(-abs(margins[i]))
        likelier = 1.0 / (1.0 + odds)
        out[0, i] = odds * likelier if margins[i] > 0 else likelier
        out[1, i] = likelier if margins[i] > 0 else odds * likelier
    return out


@kernel
def softmax(scores: NDArray) -> NDArray:
    n_classes, n = scores.shape
    out = np.empty((n_classes, n), f32)
    top = np.full(n, -np.inf)
    total = np.zeros(n, f32)
    for k in range(n_classes):
        for i in range(n):
            top[i] = max(top[i], scores[k, i])
    for k in range(n_classes):
        for i in range(n):
            out[k, i] = _exp_of_negative(scores[k, i] - top[i])
            total[i] += out[k, i]
    for k in range(n_classes):
        for i in range(n):
            out[k, i] /= total[i]
    return out


@kernel
def reweigh(probabilities: NDArray, weights: NDArray) -> NDArray:
    """Multiply each class by its weight, and normalize."""
    n_classes, n = probabilities.shape
    out = np.empty((n_classes, n), f32)
    total = np.zeros(n, f32)
    for k in range(n_classes):
        weight = f32(weights[k])
        for i in range(n):
            out[k, i] = probabilities[k, i] * weight
            total[i] += out[k, i]
    for k in range(n_classes):
        for i in range(n):
            out[k, i] /= total[i]
    return out


@kernel
def likeliest(probabilities: NDArray) -> NDArray:
    """Return the first most probable class (n,), or -1 where the probabilities are NaN."""
    n_classes, n = probabilities.shape
    best = np.full(n, -1, np.int32)
    top = np.full(n, -1, f32)
    for k in range(n_classes):
        for i in range(n):
            wins = probabilities[k, i] > top[i]
            best[i] = k if wins else best[i]
            top[i] = probabilities[k, i] if wins else top[i]
    return best
