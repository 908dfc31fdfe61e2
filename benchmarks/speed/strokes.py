"""Simulated brush strokes."""

import numpy as np
from scipy import ndimage
from skimage.draw import line

UNSTROKED = 0
_REACH = 30
_BRUSH = np.ones((3, 3), bool)


def with_new_strokes(
    strokes: np.ndarray, truth: np.ndarray, per_class: int, rng: np.random.Generator
) -> np.ndarray:
    """Return a copy with more straight strokes, each cut off where it leaves its class."""
    strokes = strokes.copy()
    for label in np.unique(truth).repeat(per_class):
        center = rng.choice(np.argwhere((truth == label) & (strokes == UNSTROKED)))
        angle = rng.uniform(0, np.pi)
        arm = _REACH * np.array([np.sin(angle), np.cos(angle)])
        ends = np.clip([center - arm, center + arm], 0, np.subtract(truth.shape, 1))
        path = np.zeros(truth.shape, bool)
        path[line(*ends.astype(int).ravel())] = True
        strokes[ndimage.binary_dilation(path, _BRUSH) & (truth == label)] = label
    return strokes
