"""How unsure a model is, and where that makes it worth painting."""

from collections.abc import Sequence
from math import prod

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree
from skimage.feature import peak_local_max
from skimage.measure import block_reduce

_BLOCKS_ACROSS = 64
_SMALLEST_BLOCK = 4
_MOST_PLACES = 20
_MOST_COMPARED = 1000  # painted blocks
# From this many standard deviations off every stroke, to this many, doubt rises from 0 to 1.
_UNLIKE = 0.5, 1.2


def uncertainty_of(probabilities: NDArray) -> NDArray:
    """Return 1 minus the gap between the two likeliest of (n_classes, ...), and 0 for no data."""
    best, second = np.zeros((2, *probabilities.shape[1:]), np.float32)
    for plane in probabilities:
        np.maximum(second, np.minimum(best, plane), out=second)
        np.maximum(best, plane, out=best)
    return np.nan_to_num(1 - (best - second), copy=False)


def doubtful_places(
    uncertainty: NDArray,
    strokes: NDArray | None,
    spacing: Sequence[float],
    channels: Sequence[NDArray] = (),
) -> NDArray:
    """Return the middles (n, ndim) of the most uncertain regions that hold no strokes.

    ``spacing`` is that of the last axes; one before them is time. Averaging over blocks lets a
    doubtful region win over the thin seam that runs between any two classes. Trees can be sure
    of what they have never seen, so a region is also in doubt if its ``channels`` are unlike those
    of all strokes.
    """
    steps, n_leading = np.divide(spacing, min(spacing)), uncertainty.ndim - len(spacing)
    side = max((steps * uncertainty.shape[n_leading:]).max() / _BLOCKS_ACROSS, _SMALLEST_BLOCK)
    sides = np.clip(np.rint(side / steps), 1, uncertainty.shape[n_leading:]).astype(int)
    block = (*[1] * n_leading, *sides.tolist())
    means = block_reduce(uncertainty, block, np.mean)
    if strokes is not None and channels:
        means = np.maximum(means, _unlikeness(channels, strokes, block))
    means = gaussian_filter(means, 1, axes=range(n_leading, means.ndim))
    if strokes is not None:
        means[block_reduce(strokes, block, np.any)] = 0
    peaks = peak_local_max(
        means, min_distance=3, threshold_abs=0, exclude_border=False, num_peaks=_MOST_PLACES
    )
    return np.minimum(peaks * block + np.floor_divide(block, 2), np.subtract(uncertainty.shape, 1))


def _unlikeness(channels: Sequence[NDArray], strokes: NDArray, block: tuple[int, ...]) -> NDArray:
    """Return from 0 to 1 how far each block's mean values lie from any painted block's."""
    planes = []
    for channel in channels:
        has_data = np.isfinite(channel)
        spread = channel[has_data].std(dtype=float) if has_data.any() else 0
        sums = block_reduce(np.where(has_data, channel, 0), block, func_kwargs={"dtype": float})
        counts = block_reduce(has_data, block)
        # The mean of a sliver, as at the image's edge, is mostly noise.
        planes.append(sums / np.where(2 * counts > prod(block), counts, np.nan) / (spread or 1))
    means = np.stack(planes, -1)
    is_known, distances = np.isfinite(means).all(axis=-1), np.zeros(means.shape[:-1])
    if len(painted := means[is_known & block_reduce(strokes, block, np.any)]):
        tree = KDTree(painted[:: 1 + len(painted) // _MOST_COMPARED])
        distances[is_known], _ = tree.query(means[is_known], p=np.inf)
    return np.interp(distances, _UNLIKE, (0, 1))
