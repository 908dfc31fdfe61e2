"""Float planes (n_planes, n) to bytes. Zero is the code for a missing value."""

import numpy as np
from numpy.typing import NDArray

from vicinal.kernels.compile import kernel

f32 = np.float32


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
