"""The peers' description of a whole image."""

import numpy as np
from joblib import Parallel, delayed
from PIL import Image
from skimage.feature import hog

_SIDE = 128
_CELL = 32
_LEVELS = 8  # Per channel.


def describe_images(images: list[np.ndarray], jobs: int) -> np.ndarray:
    return np.array(Parallel(jobs, prefer="threads")(map(delayed(_describe), images)))


def _describe(image: np.ndarray) -> np.ndarray:
    """Return the square roots of a joint color histogram, and HOG at a fixed size."""
    resized = Image.fromarray(image).convert("RGB").resize((_SIDE, _SIDE))
    levels = np.asarray(resized).reshape(-1, 3) // (256 // _LEVELS)
    counts = np.bincount(levels @ _LEVELS ** np.arange(3), minlength=_LEVELS**3)
    gray = np.asarray(resized.convert("L"))
    gradients = hog(gray, pixels_per_cell=(_CELL, _CELL), cells_per_block=(2, 2))
    return np.concatenate([np.sqrt(counts / len(levels)), gradients])
