"""Fewer class maps: one for each bit of the classes' numbers."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from vicinal.kernels.probabilities import mix
from vicinal.lattice.fields import Field, pointwise

COMPRESSIONS = ("binary", "ternary")


def compressed(maps: Field, compression: str | None) -> Field:
    """Return ⌈log₂ N⌉ maps for N. A class adds to the maps of its one bits.

    With "ternary" it also subtracts from the others, and −1 to 1 is then scaled to 0 to 1.
    """
    if compression is None or maps.count == 1:
        return maps
    bits = np.arange(maps.count) >> np.arange((maps.count - 1).bit_length())[:, None] & 1
    middle = np.float32(0.5 if compression == "ternary" else 0)
    return pointwise(partial(_mixed, bits - float(middle), middle), [maps], len(bits))


def _mixed(matrix: NDArray, middle: np.float32, maps: NDArray) -> NDArray:
    return np.clip(mix(matrix, maps) + middle, 0, 1)
