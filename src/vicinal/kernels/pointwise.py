"""Steps that treat each sample by itself: scores to decisions, floats to bytes, sRGB to Lab."""

import numpy as np
from numpy.typing import NDArray

from vicinal.kernels.compile import at, inline, kernel

f32 = np.float32

DECODINGS = ("euclidean", "hamming", "loss-weighted")
_STEPS = 4096
_TOP = 2.0  # the tables go on past white, for highlights that a gain has lifted

_encoded = np.linspace(0, _TOP, _STEPS + 1)
_LINEAR = np.where(_encoded > 0.04045, ((_encoded + 0.055) / 1.055) ** 2.4, _encoded / 12.92)
_LINEAR = _LINEAR.astype(f32)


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


@kernel
def compand(planes: NDArray, curves: NDArray) -> NDArray:
    """Code ``gain·d / (|d| + spread) + offset``, where d is the distance from a center.

    A row of ``curves`` is (center, spread, gain, offset).
    """
    out = np.empty(planes.shape, np.uint8)
    for plane in range(len(planes)):
        center, spread = curves[plane, 0], curves[plane, 1]
        gain, offset = curves[plane, 2], curves[plane, 3]
        for i in range(planes.shape[1]):
            distance = planes[plane, i] - center
            code = gain * distance / (abs(distance) + spread) + offset
            code = f32(1) if code < f32(1) else code
            code = f32(255) if code > f32(255) else code
            out[plane, i] = np.int32(code if code == code else f32(0))
    return out


@kernel
def bucket(planes: NDArray, edges: NDArray) -> NDArray:
    """Code one plus the number of a plane's 255 sorted ``edges`` that lie below the value."""
    out = np.empty(planes.shape, np.uint8)
    for plane in range(len(planes)):
        for i in range(planes.shape[1]):
            value = planes[plane, i]
            below = 0
            for bit in range(7, -1, -1):
                below += (edges[plane, below + (1 << bit) - 1] < value) << bit
            out[plane, i] = min(below + 1, 255) if value == value else 0
    return out


@inline
def _lightness_curve(t: np.float32) -> np.float32:
    # The cube root, by Halley's method from a guess made of square roots.
    u = t if t > f32(0.008856) else f32(0.008856)
    half = np.sqrt(u)
    root = f32(0.36) * half + f32(0.64) * np.sqrt(half)
    cube = root * root * root
    root *= (cube + f32(2) * u) / (f32(2) * cube + u)
    return root if t > f32(0.008856) else f32(7.787) * t + f32(16 / 116)


@kernel
def lab(rgb: NDArray, white: float) -> NDArray:
    """Return L, a and b over 100, (3, n), for ``rgb`` (3, n) in which ``white`` is white."""
    n = rgb.shape[1]
    out = np.empty((3, n), f32)
    scale = f32(_STEPS / _TOP / white)
    for channel in range(3):
        for i in range(n):
            step = rgb[channel, i] * scale + f32(0.5)
            step = min(step if step > 0 else f32(0), f32(_STEPS))  # NaN must not become an index
            out[channel, i] = _LINEAR[at(np.int32(step))]
    for i in range(n):
        r, g, b = out[0, i], out[1, i], out[2, i]
        x = _lightness_curve(f32(0.433946) * r + f32(0.376214) * g + f32(0.189825) * b)
        y = _lightness_curve(f32(0.212671) * r + f32(0.715160) * g + f32(0.072169) * b)
        z = _lightness_curve(f32(0.017757) * r + f32(0.109465) * g + f32(0.872673) * b)
        out[0, i] = f32(1.16) * y - f32(0.16)
        out[1, i] = f32(5) * (x - y)
        out[2, i] = f32(2) * (y - z)
    return out
