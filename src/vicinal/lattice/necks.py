"""Cuts the touching objects of a mask apart at their necks.

The distance to a mask's edge is a landscape with a peak in each bulge. A watershed gives each peak
a basin, and basins are joined again unless the pass between them is clearly below the lower peak.
"""

from math import pi, prod

import numpy as np
import scipy
import skimage
from numpy.typing import NDArray

from vicinal.lattice.geometry import Geometry

# Two bulges are two objects if their neck is below this share of the lesser one's thickness,
_NECK = 0.95
# less this many samples, which a ragged outline accounts for.
_RAGGED = 0.1
# The pixel grid alone makes necks along a ring or a thread of even width, and the longer it is, the
# more. Each pair is the depth of such a neck in samples, and the length of a shape in which it is
# ignored, as a number of balls of the shape's width.
_RIPPLES = ((0.5, 3.5), (1.0, 6.0))


def split_at_necks(
    inside: NDArray,
    geometry: Geometry,
    deepest: float = np.inf,
    *,
    neck: float = _NECK,
    ragged: float = _RAGGED,
    blur: float = 1,
    weights: NDArray | None = None,
) -> NDArray:
    """Number the objects of a mask (z, y, x). What lies deeper than ``deepest`` isn't cut.

    The depth is multiplied by any ``weights`` (z, y, x) around 1, so that a dim seam is a neck too.
    """
    if inside.all() or not inside.any():
        return inside.astype(np.int32)
    ndim = geometry.ndim
    mask = inside.reshape(inside.shape[-ndim:])
    depth = scipy.ndimage.distance_transform_edt(mask, geometry.aspect[-ndim:]).astype(np.float32)
    depth = scipy.ndimage.gaussian_filter(depth, geometry.samples(blur)[-ndim:], truncate=2)
    depth = np.minimum(depth, np.float32(deepest)) * mask
    if weights is not None:
        depth *= weights.reshape(mask.shape)
    is_peak = mask.copy()
    for before, after in _neighbors(ndim):
        is_peak[before] &= depth[before] >= depth[after]
        is_peak[after] &= depth[after] >= depth[before]
    seeds, count = scipy.ndimage.label(is_peak)
    heights = np.zeros(count + 1)
    heights[seeds[is_peak]] = depth[is_peak]
    basins = skimage.segmentation.watershed(-depth, seeds, mask=mask)
    passes = _passes(basins, depth)
    owners = _joined(heights, *passes, neck, ragged)
    sizes = np.bincount(basins.ravel(), minlength=count + 1) * prod(geometry.aspect[-ndim:])
    balls = (pi if ndim == 2 else 4 * pi / 3) * heights**ndim
    for ripple, length in _RIPPLES:
        bands = _joined(heights, *passes, 1, ripple)
        is_long = np.bincount(bands, sizes, count + 1) > length * balls
        owners = np.where(is_long[bands[owners]], owners[bands[owners]], owners)
    return np.unique(owners, return_inverse=True)[1][basins].reshape(inside.shape)


def _neighbors(ndim: int) -> list[tuple[tuple[slice, ...], ...]]:
    """Return, for each axis, the indices of all samples but the last, and all but the first."""
    sides = slice(None, -1), slice(1, None)
    return [tuple((*[slice(None)] * axis, side) for side in sides) for axis in range(ndim)]


def _passes(basins: NDArray, depth: NDArray) -> tuple[NDArray, NDArray]:
    """Return the pairs (n, 2) of basins that meet, and each one's highest pass, highest first."""
    pairs, levels = [], []
    for before, after in _neighbors(basins.ndim):
        first, second = basins[before], basins[after]
        meets = np.nonzero((first != second) & (first > 0) & (second > 0))
        pairs.append(np.sort(np.column_stack([first[meets], second[meets]])))
        levels.append(np.minimum(depth[before][meets], depth[after][meets]))
    order = np.argsort(-np.concatenate(levels), kind="stable")
    ends = np.concatenate(pairs)[order].astype(np.int64)
    highest = np.sort(np.unique(ends[:, 0] << 32 | ends[:, 1], return_index=True)[1])
    return ends[highest], np.concatenate(levels)[order][highest]


def _joined(
    heights: NDArray, pairs: NDArray, levels: NDArray, share: float, slack: float
) -> NDArray:
    """Return the highest basin that each joins, by passes above ``share * height - slack``."""
    owners, peaks = list(range(len(heights))), heights.tolist()

    def owner_of(basin: int) -> int:
        while owners[basin] != basin:
            owners[basin] = owners[owners[basin]]
            basin = owners[basin]
        return basin

    for pair, level in zip(pairs.tolist(), levels.tolist(), strict=True):
        lower, higher = sorted(map(owner_of, pair), key=peaks.__getitem__)
        if level >= share * peaks[lower] - slack:
            owners[lower] = higher
    return np.array(list(map(owner_of, range(len(owners)))))
