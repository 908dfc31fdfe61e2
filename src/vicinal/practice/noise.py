"""Smooth randomness, for shapes and textures."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import gaussian_filter


def smooth_noise(
    shape: Sequence[int], sigma: float | Sequence[float], random: np.random.Generator
) -> np.ndarray:
    """Return blurred noise with a mean of 0 and a standard deviation of 1."""
    noise = gaussian_filter(random.standard_normal(shape), sigma, mode="wrap")
    return (noise - noise.mean()) / noise.std()
