"""Brush strokes on a mask, as someone would paint them."""

import numpy as np
from scipy.ndimage import binary_dilation, distance_transform_edt
from skimage.morphology import disk

_SLICES = 3
_STROKES = 4  # of each class in each slice
_LENGTH = 24
_BRUSH = disk(1)


def draw_strokes(mask: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Return a few strokes of each class of a 2-D or 3-D mask, whose values start at 1, on 0."""
    strokes = np.zeros_like(mask)
    if mask.ndim == 3:
        for z in np.linspace(0, len(mask) - 1, _SLICES + 2, dtype=int)[1:-1]:
            strokes[z] = draw_strokes(mask[z], random)
        return strokes
    for label in np.unique(mask):
        region = mask == label
        depth = distance_transform_edt(region)
        inside = depth >= min(2, depth.max())  # People keep off the very edge.
        for _ in range(_STROKES):
            strokes[binary_dilation(_wander(inside, random), _BRUSH) & region] = label
    return strokes


def _wander(inside: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Return a gently curving path, which turns aside where it would leave the region."""
    path = np.zeros_like(inside)
    walled = np.pad(inside, 1)
    place, heading = random.choice(np.argwhere(inside)), random.uniform(0, 2 * np.pi)
    for _ in range(_LENGTH):
        path[tuple(np.rint(place).astype(int))] = True
        for turn in (0, 0.5, -0.5, 1, -1):
            ahead = place + np.array([np.sin(heading + turn), np.cos(heading + turn)])
            if walled[tuple(np.rint(ahead).astype(int) + 1)]:
                place, heading = ahead, heading + turn + random.normal(0, 0.1)
                break
    return path
