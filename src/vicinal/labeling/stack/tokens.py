"""Patterns of categories around a row, as whole numbers that a sparse learner can look up."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from vicinal.lattice.fields import Field, Local

Pattern = Sequence[Sequence[int]]  # pairs of a categorical column and an offset in rows

_FARTHEST = 64
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def pattern_keys(levels: Field, patterns: Sequence[Pattern]) -> Field:
    """Return a plane for each pattern, of hashes of its number and of the ``levels`` in it."""
    pairs = [pair for pattern in patterns for pair in pattern]
    if any(column not in range(levels.count) or abs(by) > _FARTHEST for column, by in pairs):
        raise ValueError("its patterns are inconsistent")
    reach = max((abs(by) for _, by in pairs), default=0)
    keys = partial(_keys, patterns, reach)
    return Local(keys, [levels], len(patterns), (0, 0, reach), np.uint64)


def _keys(patterns: Sequence[Pattern], reach: int, levels: NDArray) -> NDArray:
    n = levels.shape[-1]
    padded = np.zeros((len(levels), n + 2 * reach), np.uint64)  # zero lies past the edge
    padded[:, reach : reach + n] = levels[:, 0, 0] + 1
    keys = np.repeat(np.arange(1, len(patterns) + 1, dtype=np.uint64)[:, None], n, axis=1)
    for key, pattern in zip(keys, patterns, strict=True):
        for column, by in pattern:
            key *= _MIXER
            key += padded[column, reach + by : reach + by + n]
    return keys[:, None, None]
