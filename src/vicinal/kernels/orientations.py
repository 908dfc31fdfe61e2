"""Histograms of gradient orientations, for arrays (n_planes, n)."""

import numpy as np
from numpy.typing import NDArray

from vicinal.kernels.compile import kernel

f32 = np.float32


@kernel
def votes(gradients: NDArray, bins: int, period: float) -> NDArray:
    """Split each sample's steepest gradient between the two nearest of ``bins`` orientations.

    ``gradients`` holds (magnitude, along y, along x) for each channel. Bin k is centered on the
    angle ``k · period / bins``, from x toward y.
    """
    out = np.zeros((bins, gradients.shape[1]), f32)
    for i in range(gradients.shape[1]):
        best, steepest = 0, f32(0)
        for first in range(0, len(gradients), 3):
            if gradients[first, i] > steepest:  # never true of NaN, which has no bin
                best, steepest = first, gradients[first, i]
        if steepest > 0:
            position = np.arctan2(gradients[best + 1, i], gradients[best + 2, i]) * bins / period
            below = int(np.floor(position))
            share = position - below
            out[below % bins, i] = steepest * (1 - share)
            out[(below + 1) % bins, i] = steepest * share
    return out


@kernel
def squared_lengths(vectors: NDArray) -> NDArray:
    """Return (1, n). Unlike NumPy's, this sum runs in one order whatever the shape."""
    out = np.zeros((1, vectors.shape[1]), f32)
    for component in range(len(vectors)):
        for i in range(vectors.shape[1]):
            out[0, i] += vectors[component, i] * vectors[component, i]
    return out
