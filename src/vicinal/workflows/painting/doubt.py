"""How unsure a model is, and where that makes it worth painting."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter
from skimage.feature import peak_local_max
from skimage.measure import block_reduce

_BLOCKS_ACROSS = 64
_SMALLEST_BLOCK = 4
_MOST_PLACES = 20


def uncertainty_of(probabilities: NDArray) -> NDArray:
    """Return 1 minus the gap between the two likeliest of (n_classes, ...), and 0 for no data."""
    best, second = np.zeros((2, *probabilities.shape[1:]), np.float32)
    for plane in probabilities:
        np.maximum(second, np.minimum(best, plane), out=second)
        np.maximum(best, plane, out=best)
    return np.nan_to_num(1 - (best - second), copy=False)


def doubtful_places(
    uncertainty: NDArray, strokes: NDArray | None, spacing: Sequence[float]
) -> NDArray:
    """Return the middles (n, ndim) of the most uncertain regions that hold no strokes.

    ``spacing`` is that of the last axes; one before them is time. Averaging over blocks lets a
    doubtful region win over the thin seam that runs between any two classes.
    """
    steps, n_leading = np.divide(spacing, min(spacing)), uncertainty.ndim - len(spacing)
    side = max((steps * uncertainty.shape[n_leading:]).max() / _BLOCKS_ACROSS, _SMALLEST_BLOCK)
    sides = np.clip(np.rint(side / steps), 1, uncertainty.shape[n_leading:]).astype(int)
    block = (*[1] * n_leading, *sides.tolist())
    means = block_reduce(uncertainty, block, np.mean)
    means = gaussian_filter(means, 1, axes=range(n_leading, means.ndim))
    if strokes is not None:
        means[block_reduce(strokes, block, np.any)] = 0
    peaks = peak_local_max(
        means, min_distance=3, threshold_abs=0, exclude_border=False, num_peaks=_MOST_PLACES
    )
    return np.minimum(peaks * block + np.floor_divide(block, 2), np.subtract(uncertainty.shape, 1))
