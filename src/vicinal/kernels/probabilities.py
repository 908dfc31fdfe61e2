"""From scores to probabilities to decisions, on arrays (n_classes, n)."""

import numpy as np
from numpy.typing import NDArray

from vicinal.kernels.compile import inline, kernel

f32 = np.float32

DECODINGS = ("euclidean", "hamming", "loss-weighted")


@inline
def exp_of_negative(x: float) -> float:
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
        odds = exp_of_negative(-abs(margins[i]))
        likelier = 1.0 / (1.0 + odds)
        out[0, i] = odds * likelier if margins[i] > 0 else likelier
        out[1, i] = likelier if margins[i] > 0 else odds * likelier
    return out


@inline
def _normalized(out: NDArray) -> NDArray:
    n_classes, n = out.shape
    total = np.zeros(n, f32)
    for k in range(n_classes):
        for i in range(n):
            total[i] += out[k, i]
    for k in range(n_classes):
        for i in range(n):
            out[k, i] /= total[i]
    return out


@kernel
def softmax(scores: NDArray) -> NDArray:
    n_classes, n = scores.shape
    out = np.empty((n_classes, n), f32)
    top = np.full(n, -np.inf)
    for k in range(n_classes):
        for i in range(n):
            top[i] = max(top[i], scores[k, i])
    for k in range(n_classes):
        for i in range(n):
            out[k, i] = exp_of_negative(scores[k, i] - top[i])
    return _normalized(out)


@kernel
def reweigh(probabilities: NDArray, weights: NDArray) -> NDArray:
    """Multiply each class by its weight, and normalize."""
    out = np.empty(probabilities.shape, f32)
    for k in range(len(out)):
        weight = f32(weights[k])
        for i in range(probabilities.shape[1]):
            out[k, i] = probabilities[k, i] * weight
    return _normalized(out)


@kernel
def mix(matrix: NDArray, planes: NDArray) -> NDArray:
    """Return ``matrix @ planes``. Unlike BLAS, it adds in the same order for any n."""
    out = np.zeros((len(matrix), planes.shape[1]), f32)
    for row in range(len(matrix)):
        for k in range(len(planes)):
            weight = f32(matrix[row, k])
            for i in range(planes.shape[1]):
                out[row, i] += weight * planes[k, i]
    return out


@inline
def _loss(agreement: float, decoding: int) -> float:
    if decoding == 0:
        return (1 - agreement) ** 2
    return (1 - np.sign(agreement)) / 2 if decoding == 1 else (1 - agreement) / 2


@kernel
def decode(
    outputs: NDArray, code: NDArray, weights: NDArray, decoding: int, epsilon: float
) -> NDArray:
    """Return probabilities from ``outputs`` (n_members, n) between −1 and 1.

    They fall exponentially with the distance from each row of the ``code``, by the ``decoding``-th
    of `DECODINGS`, and reach ``epsilon`` at the largest possible distance.
    """
    n = outputs.shape[1]
    out = np.zeros((len(code), n), f32)
    farthest = weights.sum(axis=1).max() * _loss(-1.0, decoding)
    for k in range(len(code)):
        for member in np.flatnonzero(weights[k]):
            side, weight = code[k, member], weights[k, member] / farthest
            for i in range(n):
                out[k, i] += weight * _loss(side * outputs[member, i], decoding)
        for i in range(n):
            distance = np.sqrt(out[k, i]) if decoding == 0 else out[k, i]
            out[k, i] = exp_of_negative(np.log(epsilon) * distance)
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
