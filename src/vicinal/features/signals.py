"""Averages over boxes and tents."""

from collections.abc import Callable, Sequence
from math import ceil

import numpy as np
from numpy.typing import NDArray

from vicinal.lattice.fields import Field, Filtered


def box(width: float) -> NDArray:
    """Return weights that sum to 1: each sample's overlap with a box ``width`` samples wide."""
    half = max(width, 1) / 2
    radius = ceil(half - 0.5)
    overlap = np.minimum(half + 0.5 - np.abs(np.arange(-radius, radius + 1)), 1)
    return (overlap / overlap.sum()).astype(np.float32)


def tent(width: float) -> NDArray:
    """Return weights that sum to 1, and fall linearly to zero across ``width`` samples in all."""
    half = max(width / 2, 1)
    heights = half - np.abs(np.arange(1 - ceil(half), ceil(half)))
    return (heights / heights.sum()).astype(np.float32)


def averaged(
    field: Field, widths: Sequence[float], window: Callable[[float], NDArray] = box
) -> Field:
    """Average over a ``window`` that is ``widths`` samples wide along (z, y, x)."""
    weights = tuple(map(window, widths))
    start = tuple(-(len(along) // 2) for along in weights)
    return Filtered(field, weights, start, (1, 1, 1), field.shape)
