"""One vector for a whole image, from its planes (1 or 3, height, width) with white at 1."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image

from vicinal.tagging._kronecker import kronecker_decomposition


def _resized(planes: NDArray, height: int, width: int) -> NDArray:
    bilinear = Image.Resampling.BILINEAR
    return np.stack([Image.fromarray(each).resize((width, height), bilinear) for each in planes])


def leading_factor(planes: NDArray, size: int) -> NDArray:
    """Return the first term's pattern, (size * size * 3,)."""
    height, width = planes.shape[1:]
    if min(height, width) < size:
        planes = _resized(planes, max(height, size), max(width, size))
    pattern = kronecker_decomposition(np.moveaxis(planes, 0, -1), size).patterns[0]
    # Three equal channels have sqrt(3) times the singular value of one, spread over the three.
    return np.broadcast_to(pattern * (len(planes) / 3) ** 0.25, (size, size, 3)).ravel()


def multiscale(planes: NDArray) -> NDArray:
    """Return the logarithms of the blocks' covariance at four scales."""
    parts = []
    for side in (128, 64, 32, 16):
        level = np.broadcast_to(_resized(planes, side, side), (3, side, side))
        blocks = sliding_window_view(level, (3, 4, 4))[0, ::2, ::2].reshape(-1, 48)
        values, vectors = np.linalg.eigh(np.cov(blocks.T))
        parts.append(((vectors * np.log(values + 1e-4)) @ vectors.T)[np.triu_indices(48)])
    return np.concatenate(parts)
