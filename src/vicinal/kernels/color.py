"""sRGB to CIE Lab (D65), by look-up tables."""

import numpy as np
from numpy.typing import NDArray

from vicinal.kernels.compile import at, inline, kernel

f32 = np.float32
_STEPS = 4096
_TOP = 2.0  # the tables go on past white, for highlights that a gain has lifted

_encoded = np.linspace(0, _TOP, _STEPS + 1)
_LINEAR = np.where(_encoded > 0.04045, ((_encoded + 0.055) / 1.055) ** 2.4, _encoded / 12.92)
_LINEAR = _LINEAR.astype(f32)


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
